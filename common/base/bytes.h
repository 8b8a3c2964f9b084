/* A byte buffer that grows. All zeros is an empty one.
 *
 * Running out of room is sticky: later appends do nothing and `failed` stays set, so code that
 * builds a message checks once, at the end. */
#pragma once

#include "common/base/util.h"
#include "proto/span.h"

struct tw_bytes {
    uint8_t *data;
    size_t size;
    size_t capacity;
    bool failed;
    bool is_fixed; /* the storage is the caller's */
};

#define TW_AUTO_BYTES TW_AUTO(tw_bytes_deinit)

/* A buffer that never allocates, for code that may run in a signal handler. */
static inline struct tw_bytes tw_bytes_fixed(void *storage, size_t capacity) {
    return (struct tw_bytes){.data = storage, .capacity = capacity, .is_fixed = true};
}

void tw_bytes_deinit(struct tw_bytes *bytes);

uint8_t *tw_bytes_reserve_slow(struct tw_bytes *bytes, size_t size);

/* Room for `size` more bytes, or NULL. The caller adds what it wrote there to `bytes->size`. */
static inline uint8_t *tw_bytes_reserve(struct tw_bytes *bytes, size_t size) {
    if (TW_LIKELY(size < bytes->capacity - bytes->size && !bytes->failed))
        return bytes->data + bytes->size;
    return tw_bytes_reserve_slow(bytes, size);
}

void tw_bytes_append(struct tw_bytes *bytes, const void *data, size_t size);

/* Appends text, and keeps a terminator just past `size`. */
void tw_bytes_printf(struct tw_bytes *bytes, const char *format, ...) TW_PRINTF(2, 3);

void tw_bytes_remove_front(struct tw_bytes *bytes, size_t size);

/* Empties the buffer, forgets a failure and keeps the storage. */
static inline void tw_bytes_clear(struct tw_bytes *bytes) {
    bytes->size = 0;
    bytes->failed = false;
}

/* Present even when empty, so that it encodes as a field of length 0. */
static inline struct tw_span tw_bytes_span(const struct tw_bytes *bytes) {
    return bytes->data ? tw_span_of(bytes->data, bytes->size) : tw_span_of("", 0);
}
