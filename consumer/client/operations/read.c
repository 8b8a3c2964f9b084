/* Reading a session's buffers as a trace file.
 *
 * Our service sends file bytes, which go to the sink straight from the receive buffer. Perfetto's
 * sends slices of packets, which are joined and framed here, and cannot follow, so it is polled. */
#include <errno.h>
#include <inttypes.h>

#include "common/base/checksum.h"
#include "common/base/clock.h"
#include "common/wire/reader.h"
#include "common/wire/trace_fields.h"
#include "common/wire/writer.h"
#include "consumer/client/operation.h"
#include "proto/tracewire/ports.pb.h"

enum {
    POLL_PERIOD_MS = 100,
    MAX_PACKET_BYTES = 1 << 28,
};

/* ReadBuffersResponse and its Slice. */
enum {
    RESPONSE_SLICE = 2,
    SLICE_DATA = 1,
    SLICE_IS_LAST = 2,
};

static bool follows(const struct tw_operation *operation) {
    return operation->number & TW_CONSUMER_FOLLOW;
}

static void end_read(struct tw_operation *operation, enum tw_reply_kind kind) {
    operation->consumer->session.is_being_read = false;
    if (kind == TW_REPLY_FAILED)
        tw_operation_fail(operation, -EIO, "the service could not read the trace; see its log");
    else
        tw_operation_finish(operation);
}

static void on_acknowledged(void *context, enum tw_reply_kind kind, struct tw_span reply) {
    (void)context, (void)kind, (void)reply;
}

/* A piece of a held session's trace, which the service keeps until we say that we have it. */
static void take_piece(struct tw_operation *operation, const tracewire_ReadTraceResponse *piece) {
    struct tw_link *link = &operation->consumer->link;
    uint64_t *offset = &operation->consumer->session.trace_offset;
    if (piece->offset != *offset || piece->checksum != tw_checksum(piece->data)) {
        tw_link_fail(link, -EBADMSG,
                     "the trace arrived damaged or out of order at byte %" PRIu64
                     "; check whatever lies between here and the daemon",
                     *offset);
        return;
    }
    if (!tw_operation_deliver(operation, piece->data))
        return;
    *offset += piece->data.size;
    const tracewire_AcknowledgeTraceRequest receipt = {.has_offset = true, .offset = *offset};
    if (piece->wants_receipt)
        tw_link_call(link, TW_RPC_ACKNOWLEDGE_TRACE,
                     TW_MESSAGE(tracewire_AcknowledgeTraceRequest, &receipt), on_acknowledged,
                     NULL);
}

static void on_file_bytes(void *context, enum tw_reply_kind kind, struct tw_span reply) {
    struct tw_operation *operation = context;
    tracewire_ReadTraceResponse response = {0};
    if (!tw_message_decode(TW_MESSAGE(tracewire_ReadTraceResponse, &response), reply))
        tw_link_fail_malformed(&operation->consumer->link, "trace");
    else if (response.has_offset && kind == TW_REPLY_MORE)
        take_piece(operation, &response);
    else if (tw_operation_deliver(operation, response.data) && kind != TW_REPLY_MORE)
        end_read(operation, kind);
}

/* Appends to `records` the packets that this reply completes. `packet` carries the rest over. */
static bool join_slices(struct tw_span reply, struct tw_bytes *packet, struct tw_bytes *records) {
    struct tw_wire_reader reader = tw_wire_reader_of(reply);
    for (struct tw_wire_field slice; tw_wire_next(&reader, &slice);) {
        if (slice.number != RESPONSE_SLICE)
            continue;
        const struct tw_span data = tw_wire_find(slice.bytes, SLICE_DATA).bytes;
        tw_bytes_append(packet, data.data, data.size);
        if (tw_wire_find(slice.bytes, SLICE_IS_LAST).value) {
            tw_wire_put_bytes(records, TW_TRACE_PACKET, tw_bytes_span(packet));
            packet->size = 0;
        }
    }
    return !reader.is_malformed && packet->size <= MAX_PACKET_BYTES;
}

static void poll_buffers(struct tw_operation *operation);

static void on_slices(void *context, enum tw_reply_kind kind, struct tw_span reply) {
    struct tw_operation *operation = context;
    struct tw_link *link = &operation->consumer->link;
    TW_AUTO_BYTES struct tw_bytes records = {0};
    if (!join_slices(reply, &operation->bytes, &records))
        tw_link_fail_malformed(link, "trace");
    else if (operation->bytes.failed || records.failed)
        tw_link_fail_no_memory(link);
    if (link->state == TW_LINK_FAILED || !tw_operation_deliver(operation, tw_bytes_span(&records)))
        return;
    if (kind == TW_REPLY_LAST && follows(operation))
        operation->resume = poll_buffers;
    else if (kind != TW_REPLY_MORE)
        end_read(operation, kind);
}

static void poll_buffers(struct tw_operation *operation) {
    struct tw_consumer *consumer = operation->consumer;
    const uint64_t now_ms = tw_monotonic_ms();
    /* Only a pass that begins after the end is sure to see everything. */
    if (consumer->session.phase == TW_PHASE_ENDED) {
        operation->number &= ~(uint64_t)TW_CONSUMER_FOLLOW;
    } else if (now_ms < operation->resume_at_ms) {
        tw_link_wake_at(&consumer->link, operation->resume_at_ms);
        return;
    }
    operation->resume = NULL;
    operation->resume_at_ms = now_ms + POLL_PERIOD_MS;
    tw_link_call(&consumer->link, TW_RPC_READ_BUFFERS, TW_NO_MESSAGE, on_slices, operation);
}

static void begin_read(struct tw_operation *operation) {
    struct tw_consumer *consumer = operation->consumer;
    if (consumer->session.is_being_read) {
        tw_operation_fail(operation, -EBUSY, "the session is being read; wait until that is done");
        return;
    }
    consumer->session.is_being_read = true;
    consumer->session.is_followed = follows(operation);
    const tracewire_ReadTraceRequest request = {.has_follow = true, .follow = follows(operation)};
    if (tw_binding_has(&consumer->link.binding, TW_RPC_READ_TRACE))
        tw_link_call(&consumer->link, TW_RPC_READ_TRACE,
                     TW_MESSAGE(tracewire_ReadTraceRequest, &request), on_file_bytes, operation);
    else
        poll_buffers(operation);
}

int tw_consumer_read(struct tw_consumer *consumer, uint64_t flags, tw_consumer_sink *sink,
                     tw_consumer_callback *done, void *user) {
    struct tw_operation request = {.begin = begin_read,
                                   .done = done,
                                   .user = user,
                                   .needs_session = true,
                                   .number = flags,
                                   .sink = sink};
    if (!sink)
        tw_error_set(&request.error, -EINVAL, "a read needs a sink");
    else if (flags & ~(uint64_t)TW_CONSUMER_FOLLOW)
        tw_error_set(&request.error, -ENOTSUP, "unknown read flag; update the library");
    return tw_operation_submit(consumer, &request);
}
