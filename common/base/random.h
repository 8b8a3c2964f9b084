/* Random numbers for ids, jitter and seeded tests; not for secrets. Safe in a signal handler. */
#pragma once

#include <sys/random.h>
#include <unistd.h>

#include "common/base/clock.h"

/* SplitMix64: any value of `state` is a good seed. */
static inline uint64_t tw_random_next(uint64_t *state) {
    uint64_t mixed = *state += UINT64_C(0x9e3779b97f4a7c15);
    mixed = (mixed ^ (mixed >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    mixed = (mixed ^ (mixed >> 27)) * UINT64_C(0x94d049bb133111eb);
    return mixed ^ (mixed >> 31);
}

static inline uint64_t tw_random_below(uint64_t *state, uint64_t bound) {
    return tw_random_next(state) % bound;
}

/* Differs between calls and processes. Tracing starts early in boot, so it never waits for the
 * kernel's entropy: the time and pid stand in until there is some. */
static inline uint64_t tw_random_fresh(void) {
    uint64_t state = tw_clock_ns(CLOCK_BOOTTIME) ^ ((uint64_t)getpid() << 40);
    uint64_t value;
    if (getrandom(&value, sizeof value, GRND_NONBLOCK) != sizeof value)
        value = tw_random_next(&state);
    return value;
}
