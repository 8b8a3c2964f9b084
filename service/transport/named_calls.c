#include "service/transport/named_calls.h"

#include "proto/tracewire/ports.pb.h"
#include "service/clients/consumer.h"

bool tw_named_calls_handle(struct tw_named_calls *calls, const struct tw_call *call) {
    tracewire_SessionRequest request = {0};
    if (!tw_message_decode(TW_MESSAGE(tracewire_SessionRequest, &request), call->arguments))
        return false;
    struct tw_error error;
    struct tw_session *session = tw_broker_find_session(
        calls->consumer->broker, calls->consumer->uid, request.name, request.id, &error);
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

void tw_named_calls_end(struct tw_named_calls *calls) {
    (void)calls;
}
