/* Protobuf's integers and tags, for the paths that read and write bytes directly. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "common/base/util.h"

enum tw_wire_type {
    TW_WIRE_VARINT = 0,
    TW_WIRE_FIXED64 = 1,
    TW_WIRE_BYTES = 2,
    TW_WIRE_FIXED32 = 5,
};

enum {
    TW_VARINT_MAX_BYTES = 10,
    TW_PADDED_BYTES = 4, /* a length that is reserved first and filled in later */
    TW_PADDED_MAX = (1 << 28) - 1,
};

#define TW_TAG(field, wire_type) ((uint32_t)(field) << 3 | (uint32_t)(wire_type))

static inline size_t tw_varint_size(uint64_t value) {
    return (size_t)(70 - __builtin_clzll(value | 1)) / 7;
}

/* Both writers return the end of what they wrote. */
static inline uint8_t *tw_varint_write(uint8_t *out, uint64_t value) {
    for (; value >= 0x80; value >>= 7)
        *out++ = (uint8_t)(value | 0x80);
    *out++ = (uint8_t)value;
    return out;
}

static inline uint8_t *tw_varint_write_padded(uint8_t *out, uint32_t value) {
    out[0] = (uint8_t)(value | 0x80);
    out[1] = (uint8_t)(value >> 7 | 0x80);
    out[2] = (uint8_t)(value >> 14 | 0x80);
    out[3] = (uint8_t)(value >> 21 & 0x7f);
    return out + TW_PADDED_BYTES;
}

/* Returns the end of the varint, or NULL if it runs into `end` or past 64 bits, on which readers
 * disagree. Loads each byte once, so it is safe on memory that a peer is changing. */
static inline const uint8_t *tw_varint_read(const uint8_t *at, const uint8_t *end,
                                            uint64_t *value) {
    uint64_t sum = 0;
    for (unsigned shift = 0; at < end && shift < 7 * TW_VARINT_MAX_BYTES; shift += 7) {
        const uint8_t byte = *(const volatile uint8_t *)at++;
        sum |= (uint64_t)(byte & 0x7f) << shift;
        if (TW_LIKELY(byte < 0x80)) {
            *value = sum;
            return TW_UNLIKELY(shift == 63 && byte > 1) ? NULL : at;
        }
    }
    return NULL;
}
