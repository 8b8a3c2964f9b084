/* Writes an event's packet into a stream that is ready for it. Its size is bounded beforehand, so
 * nothing is moved or patched. It is all inline, because it is most of what an event costs. */
#pragma once

#include <tracewire.h>

#include "producer/sdk/track/stream.h"

#define TW_ALWAYS_INLINE static inline __attribute__((always_inline))

enum {
    TW_ARGUMENT_OVERHEAD_BYTES = 24 /* tags, lengths, and a number or a counter's track */
};

/* A packet of a trace point without arguments: a delta, then one 16-byte copy. */
TW_ALWAYS_INLINE void tw_encode_plain(struct tw_stream *stream, const struct tw_symbol *point,
                                      enum tw_event_type type, uint64_t now_ns) {
    uint8_t *const packet = stream->writer.at;
    const size_t tail_size = point->tail_size;
    const uint64_t delta_ns = tw_stream_advance(stream, now_ns);
    tw_stream_nest(stream, type);
    packet[1] = TW_TAG(TW_PACKET_TIMESTAMP, TW_WIRE_VARINT);
    uint8_t *const tail = tw_varint_write(packet + 2, delta_ns);
    memcpy(tail, point->tail, TW_TAIL_BYTES);
    packet[0] = (uint8_t)((size_t)(tail - packet) + tail_size - 1);
    tw_writer_publish(&stream->writer, tail + tail_size);
}

/* At least what the event takes, and beyond any limit if the sizes are absurd. */
TW_ALWAYS_INLINE size_t tw_encode_bound(const struct tw_arg *args, size_t n_args) {
    uint64_t bytes = TW_EVENT_OVERHEAD_BYTES;
    for (size_t i = 0; i < n_args; i++)
        bytes += TW_ARGUMENT_OVERHEAD_BYTES + (uint64_t)args[i].name_size +
                 (args[i].type == TW_ARG_STRING ? args[i].bits : 0);
    return (size_t)TW_MIN(bytes, (uint64_t)TW_PAGE_BYTES);
}

/* Names and most strings are a few bytes long, for which a call of memcpy() is slow. */
TW_ALWAYS_INLINE uint8_t *tw_encode_text(uint8_t *at, uint32_t field, const uint8_t *text,
                                         size_t size) {
    *at++ = (uint8_t)TW_TAG(field, TW_WIRE_BYTES);
    at = tw_varint_write(at, size);
    if (size > 16) {
        memcpy(at, text, size);
    } else if (size >= 8) {
        memcpy(at, text, 8);
        memcpy(at + size - 8, text + size - 8, 8);
    } else if (size >= 4) {
        memcpy(at, text, 4);
        memcpy(at + size - 4, text + size - 4, 4);
    } else if (size > 0) {
        at[0] = text[0];
        at[size / 2] = text[size / 2];
        at[size - 1] = text[size - 1];
    }
    return at + size;
}

TW_ALWAYS_INLINE uint8_t *tw_encode_number(uint8_t *at, const struct tw_arg *arg,
                                           uint32_t int_field, uint32_t double_field) {
    if (arg->type == TW_ARG_INT)
        return tw_varint_write(tw_varint_write(at, TW_TAG(int_field, TW_WIRE_VARINT)), arg->bits);
    at = tw_varint_write(at, TW_TAG(double_field, TW_WIRE_FIXED64));
    memcpy(at, &arg->bits, sizeof arg->bits);
    return at + sizeof arg->bits;
}

/* Fills in a length for which `width` bytes, 1 or 2, were left just before `content`. */
TW_ALWAYS_INLINE void tw_encode_length(uint8_t *content, const uint8_t *end, size_t width) {
    const size_t length = (size_t)(end - content);
    if (width == 1) {
        content[-1] = (uint8_t)length;
    } else {
        content[-2] = (uint8_t)(length | 0x80);
        content[-1] = (uint8_t)(length >> 7);
    }
}

TW_ALWAYS_INLINE uint8_t *tw_encode_argument(uint8_t *at, const struct tw_arg *given,
                                             size_t width) {
    const struct tw_arg arg = *given;
    if (arg.type != TW_ARG_INT && arg.type != TW_ARG_DOUBLE && arg.type != TW_ARG_STRING)
        return at;
    *at = TW_TAG(TW_EVENT_ARGUMENT, TW_WIRE_BYTES);
    uint8_t *const content = at + 1 + width;
    at = tw_encode_text(content, TW_ANNOTATION_NAME, (const uint8_t *)arg.name, arg.name_size);
    at = arg.type == TW_ARG_STRING
             ? tw_encode_text(at, TW_ANNOTATION_STRING, arg.data, (size_t)arg.bits)
             : tw_encode_number(at, &arg, TW_ANNOTATION_INT, TW_ANNOTATION_DOUBLE);
    tw_encode_length(content, at, width);
    return at;
}

TW_ALWAYS_INLINE uint8_t *tw_encode_counter(uint8_t *at, const struct tw_symbol *point,
                                            const struct tw_arg *value) {
    *at++ = TW_TAG(TW_EVENT_TRACK_UUID, TW_WIRE_VARINT);
    at = tw_varint_write(at, tw_preamble_counter_uuid(point));
    return tw_encode_number(at, value, TW_EVENT_COUNTER_VALUE, TW_EVENT_DOUBLE_COUNTER_VALUE);
}

/* `bound` is tw_encode_bound() of at least one argument. It decides how wide the lengths are. */
TW_ALWAYS_INLINE void tw_encode_with_args(struct tw_stream *stream, const struct tw_symbol *point,
                                          const struct tw_arg *args, size_t n_args, size_t bound,
                                          uint64_t now_ns) {
    static const uint8_t head[] = {TW_TAIL_HEAD(0)};
    const size_t width = bound < 0x80 ? 1 : 2;
    const enum tw_event_type type = point->type;
    uint8_t *const packet = stream->writer.at + width;
    const uint64_t delta_ns = tw_stream_advance(stream, now_ns);
    tw_stream_nest(stream, type);

    *packet = TW_TAG(TW_PACKET_TIMESTAMP, TW_WIRE_VARINT);
    uint8_t *at = tw_varint_write(packet + 1, delta_ns);
    memcpy(at, head, sizeof head);
    uint8_t *const event = at + sizeof head - 1 + width;
    memcpy(event, point->tail + TW_TAIL_FIELDS_AT, TW_TAIL_BYTES - TW_TAIL_FIELDS_AT);
    at = event + point->tail_size - TW_TAIL_FIELDS_AT;
    if (type == TW_EVENT_TYPE_COUNTER)
        at = tw_encode_counter(at, point, args);
    else
        for (size_t i = 0; i < n_args; i++)
            at = tw_encode_argument(at, &args[i], width);
    tw_encode_length(event, at, width);
    tw_encode_length(packet, at, width);
    tw_writer_publish(&stream->writer, at);
}
