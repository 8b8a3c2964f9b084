/* The hash that a track's uuid is made from. Any thread or signal handler. */
#pragma once

#include <stdint.h>

#include "proto/span.h"

/* Processes find a global track by this, whichever version they run, so it never changes. */
static inline uint64_t tw_uuid_mix(uint64_t hash, uint64_t value) {
    hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 32;
}

static inline uint64_t tw_uuid_derive(uint64_t parent, struct tw_span name, uint64_t id) {
    uint64_t hash = tw_uuid_mix(parent, name.size + 1);
    for (size_t i = 0; i < name.size; i++)
        hash = tw_uuid_mix(hash, name.data[i]);
    hash = tw_uuid_mix(tw_uuid_mix(hash, id), 0);
    return hash ? hash : 1;
}

/* What sets a counter that has no unit or parent track apart from the others of its process. */
static inline uint64_t tw_uuid_counter_key(struct tw_span category, struct tw_span name) {
    return tw_uuid_derive(tw_uuid_derive(0, category, 0), name, 0);
}
