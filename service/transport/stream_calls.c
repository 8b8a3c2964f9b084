#include "service/transport/stream_calls.h"

#include "proto/tracewire/ports.pb.h"
#include "service/clients/resume.h"
#include "service/transport/trace_frames.h"

#define CALLS_OF(pointer) TW_CONTAINER_OF(pointer, struct tw_stream_calls, stream)

static bool stream_has_room(struct tw_stream *stream) {
    struct tw_stream_calls *calls = CALLS_OF(stream);
    calls->awaits_room = !tw_connection_has_room(calls->connection);
    return !calls->awaits_room;
}

/* What the kernel has taken reaches the consumer even if we die. */
static bool stream_is_drained(struct tw_stream *stream) {
    struct tw_stream_calls *calls = CALLS_OF(stream);
    calls->awaits_room = !tw_connection_is_drained(calls->connection) || calls->connection->is_deaf;
    return !calls->awaits_room;
}

static void stream_deliver(struct tw_stream *stream, struct tw_span records) {
    struct tw_stream_calls *calls = CALLS_OF(stream);
    (calls->reads_records ? tw_frame_records : tw_frame_packets)(
        &calls->connection->output, calls->reading.request_id, records);
    tw_connection_queued(calls->connection);
}

/* Perfetto's client ignores a failed ReadBuffers, and would wait for ever. */
static void stream_close(struct tw_stream *stream, bool has_failed) {
    struct tw_stream_calls *calls = CALLS_OF(stream);
    tw_reply(calls->connection, &calls->reading,
             has_failed && calls->reads_records ? TW_REPLY_FAILED : TW_REPLY_LAST, TW_NO_MESSAGE);
    tw_connection_pause(calls->connection, false);
}

static bool read_trace(struct tw_stream_calls *calls, const struct tw_call *call) {
    tracewire_ReadTraceRequest request = {0};
    const bool reads_records = call->method == TW_RPC_READ_TRACE;
    if (reads_records &&
        !tw_message_decode(TW_MESSAGE(tracewire_ReadTraceRequest, &request), call->arguments))
        return false;
    if (!call->wants_reply ||
        !tw_client_read(calls->consumer, request.follow ? TW_READ_FOLLOW : TW_READ_ONCE,
                        &calls->stream))
        return tw_answer(calls->connection, call, TW_NO_MESSAGE);
    calls->reading = tw_ticket_for(call);
    calls->reads_records = reads_records;
    /* Requests take effect in order: a FreeBuffers sent right behind must not cut the read short.
     */
    tw_connection_pause(calls->connection, !request.follow);
    return true;
}

static bool keep_or_resume(struct tw_stream_calls *calls, const struct tw_call *call) {
    tracewire_ResumeRequest request = {0};
    if (!tw_message_decode(TW_MESSAGE(tracewire_ResumeRequest, &request), call->arguments))
        return false;
    struct tw_error error;
    const int32_t pid = calls->connection->pid;
    const int rc =
        call->method == TW_RPC_KEEP_SESSION
            ? tw_client_keep(calls->consumer, pid, &error)
            : tw_client_resume(calls->consumer, request.key, request.least_offset, pid, &error);
    const struct tw_session *session = calls->consumer->session;
    TW_AUTO_BYTES struct tw_bytes config = {0};
    tracewire_ResumeResponse response = {.error = tw_span_of_text(rc < 0 ? error.text : NULL)};
    if (session)
        TW_SET(response, key, session->key);
    if (session && rc == 0 && call->method == TW_RPC_RESUME_SESSION) {
        tw_plan_write_config(&session->plan, &config);
        response.trace_config = tw_bytes_span(&config);
        TW_SET(response, offset, session->readback.safe_bytes);
    }
    return tw_answer(calls->connection, call, TW_MESSAGE(tracewire_ResumeResponse, &response));
}

void tw_stream_calls_init(struct tw_stream_calls *calls, struct tw_connection *connection,
                          struct tw_client *consumer) {
    *calls = (struct tw_stream_calls){
        .connection = connection,
        .consumer = consumer,
        .stream = {stream_has_room, stream_is_drained, stream_deliver, stream_close}};
}

bool tw_stream_calls_handle(struct tw_stream_calls *calls, const struct tw_call *call) {
    if (call->method == TW_RPC_KEEP_SESSION || call->method == TW_RPC_RESUME_SESSION)
        return keep_or_resume(calls, call);
    return read_trace(calls, call);
}

void tw_stream_calls_resume(struct tw_stream_calls *calls) {
    if (calls->awaits_room)
        tw_client_resume_read(calls->consumer);
    calls->awaits_room = false;
}

void tw_stream_calls_end(struct tw_stream_calls *calls) {
    tw_client_leave(calls->consumer);
}
