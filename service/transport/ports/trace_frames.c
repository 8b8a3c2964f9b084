#include "service/transport/ports/trace_frames.h"

#include "common/ipc/frame.h"
#include "common/wire/reader.h"
#include "common/wire/writer.h"
#include "proto/tracewire/ports.pb.h"

enum {
    SLICE_TAG = TW_TAG(2, TW_WIRE_BYTES),
    SLICE_DATA_TAG = TW_TAG(1, TW_WIRE_BYTES),
    SLICE_IS_LAST_TAG = TW_TAG(2, TW_WIRE_VARINT),
    MAX_SLICE_OVERHEAD = 10,
};

static uint8_t *put_slice(uint8_t *out, struct tw_span data, bool is_last) {
    *out++ = SLICE_TAG;
    out = tw_varint_write(out, 1 + tw_varint_size(data.size) + data.size + 2);
    *out++ = SLICE_DATA_TAG;
    out = tw_varint_write(out, data.size);
    if (data.data)
        out = mempcpy(out, data.data, data.size);
    *out++ = SLICE_IS_LAST_TAG;
    *out++ = is_last;
    return out;
}

void tw_frame_packets(struct tw_bytes *out, uint64_t request_id, struct tw_span records) {
    struct tw_wire_reader reader = tw_wire_reader_of(records);
    struct tw_wire_field record;
    for (bool has_record = tw_wire_next(&reader, &record); has_record;) {
        const struct tw_open_reply reply = tw_frame_begin_reply(out, request_id, TW_REPLY_MORE);
        uint8_t *at = tw_bytes_reserve(out, TW_FRAME_MAX_PAYLOAD);
        if (!at)
            return;
        const uint8_t *const full = at + TW_FRAME_MAX_PAYLOAD - MAX_SLICE_OVERHEAD;
        while (has_record && at < full) {
            struct tw_span *packet = &record.bytes;
            const size_t size = TW_MIN(packet->size, (size_t)(full - at));
            at = put_slice(at, tw_span_of(packet->data, size), size == packet->size);
            if (size == packet->size)
                has_record = tw_wire_next(&reader, &record);
            else
                *packet = tw_span_of(packet->data + size, packet->size - size);
        }
        out->size = (size_t)(at - out->data);
        tw_frame_end_reply(out, reply);
    }
}

void tw_frame_records(struct tw_bytes *out, uint64_t request_id, struct tw_span records) {
    for (size_t at = 0; at < records.size; at += TW_FRAME_MAX_PAYLOAD) {
        const struct tw_open_reply reply = tw_frame_begin_reply(out, request_id, TW_REPLY_MORE);
        tw_wire_put_bytes(
            out, tracewire_ReadTraceResponse_data_tag,
            tw_span_of(records.data + at, TW_MIN(records.size - at, (size_t)TW_FRAME_MAX_PAYLOAD)));
        tw_frame_end_reply(out, reply);
    }
}
