/* Writes an event's packet into a stream that is ready for it. Lengths have a fixed width, so
 * nothing is moved or patched. It is all inline, because it is most of what an event costs. */
#pragma once

#include <tracewire.h>

#include "producer/sdk/track/stream.h"

#define TW_ALWAYS_INLINE static inline __attribute__((always_inline))

enum {
    TW_ARGUMENT_OVERHEAD_BYTES = 24, /* tags, lengths, and a number or a counter's track */
    TW_SHORT_EVENT_BYTES = 128,
};

/* How many bytes each length in an event takes. */
enum tw_width {
    TW_SHORT = 1,
    TW_LONG = 2
};

/* Whether it is a named value. The other kinds say what the event is, and where and when. */
TW_ALWAYS_INLINE bool tw_arg_is_annotation(const struct tw_arg *arg) {
    return arg->type >= TW_ARG_INT && arg->type <= TW_ARG_POINTER;
}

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

TW_ALWAYS_INLINE uint64_t tw_encode_argument_bound(const struct tw_arg *arg) {
    return TW_ARGUMENT_OVERHEAD_BYTES + (uint64_t)arg->name_size +
           (arg->type == TW_ARG_STRING ? arg->bits : 0);
}

/* At least what the event takes, or a whole page if it would take more. */
TW_ALWAYS_INLINE size_t tw_encode_bound(const struct tw_arg *args, size_t n_args) {
    uint64_t bytes = TW_EVENT_OVERHEAD_BYTES;
    for (size_t i = 0; i < n_args; i++)
        bytes += tw_encode_argument_bound(&args[i]);
    return (size_t)TW_MIN(bytes, (uint64_t)TW_PAGE_BYTES);
}

/* Fills in the length for which room was left just before `content`. */
TW_ALWAYS_INLINE void tw_encode_length(uint8_t *content, size_t length, enum tw_width width) {
    if (width == TW_SHORT) {
        content[-1] = (uint8_t)length;
    } else {
        content[-2] = (uint8_t)(length | 0x80);
        content[-1] = (uint8_t)(length >> 7);
    }
}

/* Names and most strings are a few bytes long, for which a call of memcpy() is slow. */
TW_ALWAYS_INLINE uint8_t *tw_encode_copy(uint8_t *at, const uint8_t *text, size_t size,
                                         enum tw_width width) {
    if (width == TW_LONG) {
        memcpy(at, text, size);
    } else if (size - 4 <= 4) {
        memcpy(at, text, 4);
        memcpy(at + size - 4, text + size - 4, 4);
    } else if (size > 8) {
        memcpy(at, text, 8);
        for (size_t done = 8; TW_UNLIKELY(done + 8 < size); done += 8)
            memcpy(at + done, text + done, 8);
        memcpy(at + size - 8, text + size - 8, 8);
    } else if (TW_LIKELY(size > 0)) {
        at[0] = text[0];
        at[size / 2] = text[size / 2];
        at[size - 1] = text[size - 1];
    }
    return at + size;
}

/* Writes the tag of a field that has a length, and returns where its content goes. */
TW_ALWAYS_INLINE uint8_t *tw_encode_open(uint8_t *at, uint32_t field, enum tw_width width) {
    *at = (uint8_t)TW_TAG(field, TW_WIRE_BYTES);
    return at + 1 + width;
}

TW_ALWAYS_INLINE uint8_t *tw_encode_text(uint8_t *at, uint32_t field, const void *text, size_t size,
                                         enum tw_width width) {
    at = tw_encode_open(at, field, width);
    tw_encode_length(at, size, width);
    return tw_encode_copy(at, text, size, width);
}

TW_ALWAYS_INLINE uint8_t *tw_encode_fixed64(uint8_t *at, uint32_t field, uint64_t bits) {
    at = tw_varint_write(at, TW_TAG(field, TW_WIRE_FIXED64));
    memcpy(at, &bits, sizeof bits);
    return at + sizeof bits;
}

/* tw_varint_write(), with no loop for the first four bytes. */
TW_ALWAYS_INLINE uint8_t *tw_encode_varint(uint8_t *at, uint64_t value) {
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++, value >>= 7) {
        if (value < 0x80) {
            at[i] = (uint8_t)value;
            return at + i + 1;
        }
        at[i] = (uint8_t)(value | 0x80);
    }
    return tw_varint_write(at + 4, value);
}

/* With TW_SHORT it returns NULL if `arg` is no annotation, or its text would pass `limit`. */
TW_ALWAYS_INLINE uint8_t *tw_encode_argument(uint8_t *at, const uint8_t *limit,
                                             const struct tw_arg *arg, enum tw_width width) {
    static const uint8_t integer_tags[TW_ARG_POINTER + 1] = {
        [TW_ARG_INT] = TW_TAG(TW_ANNOTATION_INT, TW_WIRE_VARINT),
        [TW_ARG_UINT] = TW_TAG(TW_ANNOTATION_UINT, TW_WIRE_VARINT),
        [TW_ARG_BOOL] = TW_TAG(TW_ANNOTATION_BOOL, TW_WIRE_VARINT),
        [TW_ARG_POINTER] = TW_TAG(TW_ANNOTATION_POINTER, TW_WIRE_VARINT),
    };
    const size_t name_size = arg->name_size;
    if (width == TW_SHORT && TW_UNLIKELY((uintptr_t)at + (uint64_t)name_size > (uintptr_t)limit))
        return NULL;
    uint8_t *const content = tw_encode_open(at, TW_EVENT_ARGUMENT, width);
    at = tw_encode_text(content, TW_ANNOTATION_NAME, arg->name, name_size, width);

    const uint32_t type = arg->type;
    const uint64_t bits = arg->bits;
    if (type == TW_ARG_STRING) {
        if (width == TW_SHORT && TW_UNLIKELY((uintptr_t)at + bits > (uintptr_t)limit))
            return NULL;
        at = tw_encode_text(at, TW_ANNOTATION_STRING, arg->data, (size_t)bits, width);
    } else if (TW_LIKELY(type <= TW_ARG_POINTER && integer_tags[type])) {
        *at = integer_tags[type];
        at = tw_encode_varint(at + 1, bits);
    } else if (width == TW_LONG || type == TW_ARG_DOUBLE) {
        at = tw_encode_fixed64(at, TW_ANNOTATION_DOUBLE, bits);
    } else {
        return NULL;
    }
    tw_encode_length(content, (size_t)(at - content), width);
    return at;
}

TW_ALWAYS_INLINE uint8_t *tw_encode_counter(uint8_t *at, const struct tw_symbol *point,
                                            const struct tw_arg *value) {
    *at++ = TW_TAG(TW_EVENT_TRACK_UUID, TW_WIRE_VARINT);
    at = tw_varint_write(at, tw_preamble_counter_uuid(point));
    if (value->type == TW_ARG_DOUBLE)
        return tw_encode_fixed64(at, TW_EVENT_DOUBLE_COUNTER_VALUE, value->bits);
    at = tw_varint_write(at, TW_TAG(TW_EVENT_COUNTER_VALUE, TW_WIRE_VARINT));
    return tw_varint_write(at, value->bits);
}

/* There is at least one argument. With TW_SHORT it returns false, having changed nothing that
 * counts, if the event might pass TW_SHORT_EVENT_BYTES, so that much room needs no measuring; or if
 * it is a detailed one, which TW_LONG must not be given. */
TW_ALWAYS_INLINE bool tw_encode_with_args(struct tw_stream *stream, const struct tw_symbol *point,
                                          enum tw_event_type type, const struct tw_arg *args,
                                          size_t n_args, enum tw_width width, uint64_t now_ns) {
    static const uint8_t head[] = {TW_TAIL_HEAD(0)};
    uint8_t *const packet = stream->writer.at + width;
    now_ns = TW_MAX(now_ns, stream->last_ns);
    uint8_t *at = tw_varint_write(packet + 1, now_ns - stream->last_ns);
    *packet = TW_TAG(TW_PACKET_TIMESTAMP, TW_WIRE_VARINT);
    memcpy(at, head, sizeof head);
    uint8_t *const event = at + sizeof head - 1 + width;
    memcpy(event, point->tail + TW_TAIL_FIELDS_AT, TW_TAIL_BYTES - TW_TAIL_FIELDS_AT);
    at = event + point->tail_size - TW_TAIL_FIELDS_AT;

    if (type == TW_EVENT_TYPE_COUNTER) {
        if (TW_UNLIKELY(n_args > 1))
            return false;
        at = tw_encode_counter(at, point, args);
    } else {
        const uint8_t *const limit = packet + TW_SHORT_EVENT_BYTES - TW_ARGUMENT_OVERHEAD_BYTES;
        for (const struct tw_arg *arg = args; arg != args + n_args; arg++) {
            at = tw_encode_argument(at, limit, arg, width);
            if (width == TW_SHORT && TW_UNLIKELY(!at))
                return false;
        }
    }
    tw_encode_length(event, (size_t)(at - event), width);
    tw_encode_length(packet, (size_t)(at - packet), width);
    stream->last_ns = now_ns;
    tw_stream_nest(stream, type);
    tw_writer_publish(&stream->writer, at);
    return true;
}
