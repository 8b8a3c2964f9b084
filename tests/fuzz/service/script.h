/* An input as a list of steps. Each is a separator, a byte that says what to do, and the rest.
 * Steps have no lengths, so a mutation that resizes one leaves the others whole. */
#pragma once

#include "common/base/bytes.h"

#define SCRIPT_SEPARATOR "\xf5\xa7"

enum {
    SCRIPT_SEPARATOR_BYTES = sizeof SCRIPT_SEPARATOR - 1,
    SCRIPT_MAX_STEPS = 200
};

struct script {
    struct tw_span rest;
    size_t n_taken;
};

/* Fills `value` from the front of `data`, and with zeros if that runs out. */
static inline void script_take(struct tw_span *data, void *value, size_t size) {
    const size_t taken = TW_MIN(size, data->size);
    memset(value, 0, size);
    if (taken == 0)
        return;
    memcpy(value, data->data, taken);
    *data = tw_span_of(data->data + taken, data->size - taken);
}

static inline uint8_t script_byte(struct tw_span *data) {
    uint8_t byte;
    script_take(data, &byte, sizeof byte);
    return byte;
}

static inline bool script_next(struct script *script, struct tw_span *step) {
    const struct tw_span rest = script->rest;
    if (rest.size == 0 || script->n_taken++ == SCRIPT_MAX_STEPS)
        return false;
    const uint8_t *end = memmem(rest.data, rest.size, SCRIPT_SEPARATOR, SCRIPT_SEPARATOR_BYTES);
    *step = tw_span_of(rest.data, end ? (size_t)(end - rest.data) : rest.size);
    const size_t used = end ? step->size + SCRIPT_SEPARATOR_BYTES : rest.size;
    script->rest = tw_span_of(rest.data + used, rest.size - used);
    return true;
}

/* Takes a 16-bit offset, and copies what follows it to there, as far as it fits. */
static inline void script_poke(struct tw_span data, void *place, size_t size) {
    uint16_t offset;
    script_take(&data, &offset, sizeof offset);
    const size_t at = offset % size;
    memcpy((uint8_t *)place + at, data.data, TW_MIN(data.size, size - at));
}

#define SCRIPT_BYTES(out, ...)                                                                     \
    tw_bytes_append(out, (const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__}))

/* Begins a step of a seed with these bytes. Whatever is appended next belongs to it. */
#define SCRIPT_STEP(out, ...)                                                                      \
    (tw_bytes_append(out, SCRIPT_SEPARATOR, SCRIPT_SEPARATOR_BYTES), SCRIPT_BYTES(out, __VA_ARGS__))
