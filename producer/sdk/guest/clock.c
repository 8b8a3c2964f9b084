#include "producer/sdk/guest/clock.h"

#include <fcntl.h>
#include <stdatomic.h>

#include "common/base/clock.h"
#include "proto/span.h"

enum {
    MAX_BRACKET_NS = 400,
    MIN_BASELINE_NS = 1000,
    MAX_BASELINE_NS = 100000000, /* short, so that the rate follows NTP and omits a suspend */
    MAX_EXTRAPOLATION_NS = 500000,
};

static atomic_bool is_counter_trusted;

/* The kernel keeps time by the counter only while it is steady and agrees between CPUs. */
void tw_clock_probe(void) {
    TW_AUTO_CLOSE int fd = open("/sys/devices/system/clocksource/clocksource0/current_clocksource",
                                O_RDONLY | O_CLOEXEC);
    char text[32];
    const ssize_t size = fd < 0 ? 0 : read(fd, text, sizeof text);
    const struct tw_span source = tw_span_of(text, size > 0 ? (size_t)size : 0);
    is_counter_trusted = tw_span_is(source, "tsc\n") || tw_span_is(source, "arch_sys_counter\n");
}

static void anchor_at(struct tw_clock *clock, struct tw_anchor anchor) {
    const uint64_t baseline_ns = anchor.ns - clock->baseline.ns;
    if (baseline_ns > MAX_BASELINE_NS || anchor.ticks <= clock->baseline.ticks) {
        clock->baseline = anchor;
        return;
    }
    const uint64_t ns_per_tick = (baseline_ns << 32) / (anchor.ticks - clock->baseline.ticks);
    if (baseline_ns < MIN_BASELINE_NS || ns_per_tick == 0)
        return;
    clock->anchor = anchor;
    clock->ns_per_tick = ns_per_tick;
    clock->valid_ticks = (TW_MIN(baseline_ns, (uint64_t)MAX_EXTRAPOLATION_NS) << 32) / ns_per_tick;
}

uint64_t tw_clock_renew(struct tw_clock *clock) {
    const uint64_t before_ns = tw_clock_ns(CLOCK_BOOTTIME);
    if (!is_counter_trusted)
        return before_ns;
    const uint64_t ticks = tw_cpu_ticks();
    const uint64_t bracket_ns = tw_clock_ns(CLOCK_BOOTTIME) - before_ns;
    clock->valid_ticks = 0;
    /* A wide bracket means an interruption, and the counter could belong anywhere in it. */
    if (bracket_ns <= MAX_BRACKET_NS)
        anchor_at(clock, (struct tw_anchor){ticks, before_ns + bracket_ns / 2});
    return before_ns;
}
