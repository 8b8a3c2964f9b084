/* The kernel's clocks, in nanoseconds. */
#pragma once

#include <stdint.h>
#include <time.h>

#define TW_NS_PER_MS UINT64_C(1000000)
#define TW_NS_PER_S UINT64_C(1000000000)

static inline uint64_t tw_clock_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * TW_NS_PER_S + (uint64_t)now.tv_nsec;
}

static inline uint64_t tw_monotonic_ms(void) {
    return tw_clock_ns(CLOCK_MONOTONIC) / TW_NS_PER_MS;
}
