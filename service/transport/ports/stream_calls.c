#include "service/transport/ports/stream_calls.h"

#include "common/wire/writer.h"
#include "proto/tracewire/ports.pb.h"
#include "service/clients/resume.h"
#include "service/transport/ports/trace_frames.h"

enum {
    SOCKET_BATCH_BYTES = 128 * 1024, /* a socket takes it in one write */
    BRIEF_BATCH_BYTES = 32 * 1024,   /* made in about the time of a request's round trip */
    LEAST_SILENCE_MS = 120000
};

#define CALLS_OF(pointer) TW_CONTAINER_OF(pointer, struct tw_stream_calls, stream)

/* ---- A trace that is safe once the socket has it ---- */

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

/* Another consumer's request may have to wait for a batch. */
static size_t stream_batch_bytes(struct tw_stream *stream) {
    const bool has_company = CALLS_OF(stream)->connection->clients->count > 1;
    return has_company ? BRIEF_BATCH_BYTES : SOCKET_BATCH_BYTES;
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

/* ---- A trace that is safe once it is acknowledged ---- */

#define OWNER_OF(pointer) TW_CONTAINER_OF(pointer, struct tw_stream_calls, outlet)

static bool outlet_has_room(struct tw_outlet *outlet) {
    return tw_connection_has_room(OWNER_OF(outlet)->connection);
}

static void outlet_send(struct tw_outlet *outlet, const struct tw_piece *piece) {
    struct tw_stream_calls *calls = OWNER_OF(outlet);
    struct tw_bytes *out = &calls->connection->output;
    const struct tw_open_reply reply =
        tw_frame_begin_reply(out, calls->reading.request_id, TW_REPLY_MORE);
    tw_wire_put_bytes(out, tracewire_ReadTraceResponse_data_tag,
                      tw_span_of(piece->data, piece->size));
    tw_wire_put_varint(out, tracewire_ReadTraceResponse_offset_tag, piece->offset);
    tw_wire_put_varint(out, tracewire_ReadTraceResponse_checksum_tag, piece->checksum);
    tw_wire_put_varint(out, tracewire_ReadTraceResponse_wants_receipt_tag, piece->ends_batch);
    tw_frame_end_reply(out, reply);
    tw_connection_queued(calls->connection);
}

static void outlet_end_read(struct tw_outlet *outlet, bool has_failed) {
    struct tw_stream_calls *calls = OWNER_OF(outlet);
    tw_reply(calls->connection, &calls->reading, has_failed ? TW_REPLY_FAILED : TW_REPLY_LAST,
             TW_NO_MESSAGE);
}

static void outlet_hang_up(struct tw_outlet *outlet) {
    tw_connection_close(OWNER_OF(outlet)->connection);
}

/* The outlet may still be attached to a session that was freed or detached. */
static struct tw_grace *grace_of(const struct tw_stream_calls *calls) {
    const struct tw_session *session = calls->consumer->session;
    return session && session->is_kept && calls->outlet.grace == &session->grace
               ? calls->outlet.grace
               : NULL;
}

static bool acknowledge(struct tw_stream_calls *calls, const struct tw_call *call) {
    tracewire_AcknowledgeTraceRequest request = {0};
    if (!grace_of(calls) ||
        !tw_message_decode(TW_MESSAGE(tracewire_AcknowledgeTraceRequest, &request),
                           call->arguments))
        return false;
    tw_grace_acknowledge(grace_of(calls), request.offset);
    return tw_answer(calls->connection, call, TW_NO_MESSAGE);
}

/* Later requests are not held up, as the acknowledgements are among them. */
static bool read_held(struct tw_stream_calls *calls, const struct tw_call *call,
                      enum tw_read_kind kind) {
    if (call->method != TW_RPC_READ_TRACE || calls->reading.is_open)
        return false;
    calls->reading = tw_ticket_for(call);
    tw_client_read_held(calls->consumer, kind);
    return true;
}

/* ---- The calls ---- */

static bool read_trace(struct tw_stream_calls *calls, const struct tw_call *call) {
    tracewire_ReadTraceRequest request = {0};
    const bool reads_records = call->method == TW_RPC_READ_TRACE;
    if (reads_records &&
        !tw_message_decode(TW_MESSAGE(tracewire_ReadTraceRequest, &request), call->arguments))
        return false;
    const enum tw_read_kind kind = request.follow ? TW_READ_FOLLOW : TW_READ_ONCE;
    if (call->wants_reply && grace_of(calls))
        return read_held(calls, call, kind);
    const int rc =
        call->wants_reply ? tw_client_read(calls->consumer, kind, &calls->stream) : -ENODATA;
    if (rc < 0)
        return rc == -ENODATA && tw_answer(calls->connection, call, TW_NO_MESSAGE);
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
    const struct tw_keeper keeper = {calls->connection->pid, request.grace_ms, &calls->outlet};
    const int rc = call->method == TW_RPC_KEEP_SESSION
                       ? tw_client_keep(calls->consumer, keeper, &error)
                       : tw_client_resume(calls->consumer, &request, keeper, &error);
    /* Behind a frozen proxy nothing else shows that the consumer has gone. */
    if (rc == 0 && request.grace_ms > 0)
        tw_connection_limit_silence(calls->connection,
                                    TW_MAX(request.grace_ms, (uint32_t)LEAST_SILENCE_MS));
    const struct tw_session *session = calls->consumer->session;
    TW_AUTO_BYTES struct tw_bytes config = {0};
    tracewire_ResumeResponse response = {.error = tw_span_of_text(rc < 0 ? error.text : NULL)};
    if (session)
        TW_SET(response, key, session->key);
    if (session && rc == 0 && call->method == TW_RPC_RESUME_SESSION) {
        tw_plan_write_config(&session->plan, &config);
        response.trace_config = tw_bytes_span(&config);
    }
    if (session && rc == 0)
        TW_SET(response, offset, tw_client_read_offset(calls->consumer));
    return tw_answer(calls->connection, call, TW_MESSAGE(tracewire_ResumeResponse, &response));
}

void tw_stream_calls_init(struct tw_stream_calls *calls, struct tw_connection *connection,
                          struct tw_client *consumer) {
    *calls = (struct tw_stream_calls){
        .connection = connection,
        .consumer = consumer,
        .stream = {stream_has_room, stream_is_drained, stream_deliver, stream_close,
                   stream_batch_bytes},
        .outlet = {NULL, outlet_has_room, outlet_send, outlet_end_read, outlet_hang_up}};
}

bool tw_stream_calls_handle(struct tw_stream_calls *calls, const struct tw_call *call) {
    if (call->method == TW_RPC_KEEP_SESSION || call->method == TW_RPC_RESUME_SESSION)
        return keep_or_resume(calls, call);
    return call->method == TW_RPC_ACKNOWLEDGE_TRACE ? acknowledge(calls, call)
                                                    : read_trace(calls, call);
}

void tw_stream_calls_resume(struct tw_stream_calls *calls) {
    if (calls->awaits_room)
        tw_client_resume_read(calls->consumer);
    calls->awaits_room = false;
    if (calls->outlet.grace)
        tw_grace_send(calls->outlet.grace);
}

void tw_stream_calls_end(struct tw_stream_calls *calls) {
    tw_outlet_detach(&calls->outlet);
    tw_client_leave(calls->consumer);
}
