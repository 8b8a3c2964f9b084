#include "service/transport/ports/named_calls.h"

#include "proto/tracewire/ports.pb.h"
#include "service/clients/consumer.h"

static struct tw_session *find_session(const struct tw_named_calls *calls, enum tw_method method,
                                       const tracewire_SessionRequest *request,
                                       struct tw_error *error) {
    return tw_client_find_session(calls->consumer, method, request->name, request->id, error);
}

static bool flush_or_get_stats(struct tw_named_calls *calls, const struct tw_call *call) {
    tracewire_SessionRequest request = {0};
    if (!tw_message_decode(TW_MESSAGE(tracewire_SessionRequest, &request), call->arguments))
        return false;
    struct tw_error error;
    struct tw_session *session = find_session(calls, call->method, &request, &error);
    TW_AUTO_BYTES struct tw_bytes stats = {0};
    tracewire_SessionResponse response = {0};
    if (!session) {
        response.error = tw_span_of_text(error.text);
    } else if (call->method == TW_RPC_GET_SESSION_STATS) {
        tw_session_write_stats(session, &stats);
        response.trace_stats = tw_bytes_span(&stats);
    } else if (session->state != TW_SESSION_STARTED) {
        response.error =
            tw_span_of_text("the session is not recording, so there is nothing to flush");
    } else {
        tw_client_flush(calls->consumer, session,
                        &(perfetto_FlushRequest){.timeout_ms = request.timeout_ms,
                                                 .flags = TW_FLUSH_BY_CLI | TW_FLUSH_EXPLICIT},
                        call->wants_reply ? call->request_id : TW_NO_REPLY);
        return true;
    }
    return !stats.failed &&
           tw_answer(calls->connection, call, TW_MESSAGE(tracewire_SessionResponse, &response));
}

static void on_errand_done(struct tw_errand *errand,
                           const tracewire_OwnedSessionResponse *response) {
    struct tw_named_calls *calls = TW_CONTAINER_OF(errand, struct tw_named_calls, errand);
    calls->has_errand = false;
    tw_reply(calls->connection, &calls->errand_ticket, TW_REPLY_LAST,
             TW_MESSAGE(tracewire_OwnedSessionResponse, response));
}

static int refuse_malformed(struct tw_error *error) {
    return tw_error_set(error, -EINVAL, "the request is not valid protobuf; encode it again");
}

static int begin_errand(struct tw_named_calls *calls, const struct tw_call *call,
                        struct tw_error *error) {
    if (calls->has_errand)
        return tw_error_set(error, -EBUSY, "an earlier call is under way; wait for its answer");
    tw_errand_init(&calls->errand, calls->consumer, on_errand_done);
    if (call->method == TW_RPC_START_SESSION) {
        tracewire_StartSessionRequest start = {0};
        if (!tw_message_decode(TW_MESSAGE(tracewire_StartSessionRequest, &start), call->arguments))
            return refuse_malformed(error);
        return tw_errand_start(&calls->errand, start.name, start.trace_config, error);
    }
    tracewire_SessionRequest request = {0};
    if (!tw_message_decode(TW_MESSAGE(tracewire_SessionRequest, &request), call->arguments))
        return refuse_malformed(error);
    struct tw_session *session = find_session(calls, call->method, &request, error);
    if (!session)
        return error->code;
    return call->method == TW_RPC_STOP_SESSION
               ? tw_errand_stop(&calls->errand, session, error)
               : tw_errand_snapshot(&calls->errand, session, request.trigger_ns, error);
}

bool tw_named_calls_handle(struct tw_named_calls *calls, const struct tw_call *call) {
    if (call->method == TW_RPC_FLUSH_SESSION || call->method == TW_RPC_GET_SESSION_STATS)
        return flush_or_get_stats(calls, call);
    struct tw_error error;
    if (begin_errand(calls, call, &error) < 0) {
        const tracewire_OwnedSessionResponse refusal = {.error = tw_span_of_text(error.text)};
        return tw_answer(calls->connection, call,
                         TW_MESSAGE(tracewire_OwnedSessionResponse, &refusal));
    }
    calls->has_errand = true;
    calls->errand_ticket = tw_ticket_for(call);
    return true;
}

void tw_named_calls_end(struct tw_named_calls *calls) {
    tw_errand_abandon(&calls->errand);
}
