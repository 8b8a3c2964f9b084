/* Steps through a run of fragments without believing any length. */
#pragma once

#include "common/shm/layout.h"
#include "common/wire/varint.h"
#include "proto/span.h"

/* Returns where the fragment's bytes begin, or NULL. */
static inline const uint8_t *tw_fragment_length(const uint8_t *at, const uint8_t *end,
                                                uint64_t *length) {
    if (TW_LIKELY(at < end) && TW_LIKELY((*length = *(const volatile uint8_t *)at) < 0x80))
        return at + 1;
    return tw_varint_read(at, at + TW_MIN(end - at, TW_FRAGMENT_MAX_LENGTH_BYTES), length);
}

/* Moves `*at` past one fragment. False, and no move, if it does not end by `end`. */
static inline bool tw_fragment_take(const uint8_t **at, const uint8_t *end,
                                    struct tw_span *fragment) {
    uint64_t length;
    const uint8_t *data = tw_fragment_length(*at, end, &length);
    if (TW_UNLIKELY(!data || length > (uint64_t)(end - data)))
        return false;
    *fragment = tw_span_of(data, (size_t)length);
    *at = data + length;
    return true;
}

static inline bool tw_fragment_is_abandoned(const uint8_t *at, const uint8_t *end) {
    uint64_t length;
    return tw_fragment_length(at, end, &length) && length == TW_FRAGMENT_ABANDONED;
}
