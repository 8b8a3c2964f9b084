/* CLOCK_BOOTTIME for the price of reading the CPU's counter. Each writer has its own.
 *
 * An anchor is one reading of both. Time is extrapolated from it, at the rate measured since an
 * earlier anchor, for no longer than that measurement took and at most 500 us. So there is no
 * calibration at start-up, and the error is at most three times an anchor's (200 ns) plus what NTP
 * slews in 500 us. A renewal may step back by as much; writers clamp. All zeros is ready. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/base/util.h"

struct tw_anchor {
    uint64_t ticks;
    uint64_t ns;
};

struct tw_clock {
    struct tw_anchor anchor;
    uint64_t valid_ticks; /* how far past the anchor the rate may be used */
    uint64_t ns_per_tick; /* with 32 bits of fraction */
    struct tw_anchor baseline;
};

/* Finds out whether the kernel trusts the counter. Call it before any clock is read. */
void tw_clock_probe(void);

static inline uint64_t tw_cpu_ticks(void) {
#if defined(__x86_64__)
    return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
    uint64_t ticks;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
#else
    return 0;
#endif
}

static inline bool tw_clock_is_anchored(const struct tw_clock *clock) {
    return clock->valid_ticks != 0;
}

/* For a clock that has been anchored, so that the counter is known to work. False if the anchor is
 * too old to use. */
static inline bool tw_clock_try(const struct tw_clock *clock, uint64_t *now_ns) {
    const uint64_t ticks = tw_cpu_ticks() - clock->anchor.ticks;
    *now_ns = clock->anchor.ns + (ticks * clock->ns_per_tick >> 32);
    return ticks < clock->valid_ticks;
}

/* Asks the kernel for the time, and anchors there. */
uint64_t tw_clock_renew(struct tw_clock *clock);

static inline uint64_t tw_clock_now(struct tw_clock *clock) {
    uint64_t now_ns;
    const bool is_fresh = tw_clock_is_anchored(clock) && tw_clock_try(clock, &now_ns);
    return is_fresh ? now_ns : tw_clock_renew(clock);
}
