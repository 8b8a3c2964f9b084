/* Shortcuts through a message whose fields usually come in a known order. Each takes the next field
 * if it is the one expected and well formed, and else leaves it for tw_wire_next(). A comparison
 * that nearly always goes one way costs a fraction of decoding a tag and dispatching on it. */
#pragma once

#include "common/wire/reader.h"

/* The field's number must be below 16, so that its tag is one byte. Returns the end of the varint
 * after the tag, or NULL. */
static inline const uint8_t *tw_peek_tagged(const struct tw_wire_reader *reader, uint32_t tag,
                                            uint64_t *value) {
    const uint8_t *at = reader->at;
    if (reader->end - at < 2 || at[0] != tag)
        return NULL;
    if (TW_UNLIKELY(at[1] >= 0x80))
        return tw_varint_read(at + 1, reader->end, value);
    *value = at[1];
    return at + 2;
}

static inline bool tw_expect_varint(struct tw_wire_reader *reader, uint32_t number,
                                    uint64_t *value) {
    const uint8_t *rest = tw_peek_tagged(reader, TW_TAG(number, TW_WIRE_VARINT), value);
    if (rest)
        reader->at = rest;
    return rest;
}

static inline bool tw_expect_bytes(struct tw_wire_reader *reader, uint32_t number,
                                   struct tw_span *bytes) {
    uint64_t size = 0;
    const uint8_t *data = tw_peek_tagged(reader, TW_TAG(number, TW_WIRE_BYTES), &size);
    if (!data || size > (uint64_t)(reader->end - data))
        return false;
    *bytes = tw_span_of(data, (size_t)size);
    reader->at = data + size;
    return true;
}
