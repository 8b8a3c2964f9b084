#include "common/ipc/frame.h"

#include <endian.h>

#include "common/wire/writer.h"

enum tw_frame_status tw_frame_take_within(size_t max_bytes, struct tw_span *input,
                                          struct tw_span *body) {
    uint32_t length;
    if (input->size < sizeof length)
        return TW_FRAME_PARTIAL;
    memcpy(&length, input->data, sizeof length);
    length = le32toh(length);
    if (length > max_bytes - TW_FRAME_PREFIX_BYTES)
        return TW_FRAME_OVERSIZE;
    const size_t frame_size = TW_FRAME_PREFIX_BYTES + (size_t)length;
    if (input->size < frame_size)
        return TW_FRAME_PARTIAL;
    *body = tw_span_of(input->data + TW_FRAME_PREFIX_BYTES, length);
    *input = tw_span_of(input->data + frame_size, input->size - frame_size);
    return TW_FRAME_WHOLE;
}

static size_t begin_frame(struct tw_bytes *out) {
    const size_t frame_at = out->size;
    tw_bytes_append(out, &(uint32_t){0}, TW_FRAME_PREFIX_BYTES);
    return frame_at;
}

static void end_frame(struct tw_bytes *out, size_t frame_at) {
    const size_t frame_size = out->size - frame_at;
    out->failed |= frame_size > TW_FRAME_MAX_BYTES;
    if (out->failed)
        return;
    const uint32_t length = htole32((uint32_t)(frame_size - TW_FRAME_PREFIX_BYTES));
    memcpy(out->data + frame_at, &length, sizeof length);
}

void tw_frame_put(struct tw_bytes *out, const perfetto_Frame *frame) {
    const size_t frame_at = begin_frame(out);
    tw_message_encode(out, TW_MESSAGE(perfetto_Frame, frame));
    end_frame(out, frame_at);
}

void tw_frame_put_bind(struct tw_bytes *out, uint64_t request_id, enum tw_port port) {
    perfetto_Frame frame = {.has_bind = true,
                            .bind.service_name = tw_span_of_text(tw_port_name(port))};
    TW_SET(frame, request_id, request_id);
    tw_frame_put(out, &frame);
}

void tw_frame_put_call(struct tw_bytes *out, const struct tw_binding *binding, uint64_t request_id,
                       enum tw_method method, struct tw_message arguments) {
    const size_t frame_at = begin_frame(out);
    tw_wire_put_varint(out, perfetto_Frame_request_id_tag, request_id);
    const size_t call_at = tw_wire_begin(out, perfetto_Frame_invoke_tag);
    tw_wire_put_varint(out, perfetto_InvokeMethod_service_id_tag,
                       binding->port_ids[tw_method_port(method)]);
    tw_wire_put_varint(out, perfetto_InvokeMethod_method_id_tag, binding->method_ids[method]);
    tw_message_encode_field(out, perfetto_InvokeMethod_args_proto_tag, arguments);
    if (request_id == TW_NO_REPLY)
        tw_wire_put_varint(out, perfetto_InvokeMethod_drop_reply_tag, true);
    tw_wire_end(out, call_at);
    end_frame(out, frame_at);
}

/* Replies carry whole traces, so their lengths are padded rather than have the content moved. */
static size_t begin_padded(struct tw_bytes *out, uint32_t field) {
    const uint8_t header[1 + TW_PADDED_BYTES] = {(uint8_t)TW_TAG(field, TW_WIRE_BYTES)};
    tw_bytes_append(out, header, sizeof header);
    return out->size;
}

static void end_padded(struct tw_bytes *out, size_t begun) {
    if (!out->failed)
        tw_varint_write_padded(out->data + begun - TW_PADDED_BYTES, (uint32_t)(out->size - begun));
}

struct tw_open_reply tw_frame_begin_reply(struct tw_bytes *out, uint64_t request_id,
                                          enum tw_reply_kind kind) {
    struct tw_open_reply reply = {.frame_at = begin_frame(out)};
    tw_wire_put_varint(out, perfetto_Frame_request_id_tag, request_id);
    reply.reply_at = begin_padded(out, perfetto_Frame_invoke_reply_tag);
    tw_wire_put_varint(out, perfetto_InvokeMethodReply_success_tag, kind != TW_REPLY_FAILED);
    tw_wire_put_varint(out, perfetto_InvokeMethodReply_has_more_tag, kind == TW_REPLY_MORE);
    reply.result_at = begin_padded(out, perfetto_InvokeMethodReply_reply_proto_tag);
    return reply;
}

void tw_frame_end_reply(struct tw_bytes *out, struct tw_open_reply reply) {
    end_padded(out, reply.result_at);
    end_padded(out, reply.reply_at);
    end_frame(out, reply.frame_at);
}
