/* Turns packets' timestamps into nanoseconds on the trace's clock, as Perfetto does: by the offset
 * in the latest snapshot at or before them. Each machine has clocks of its own. */
#pragma once

#include "common/wire/trace_fields.h"
#include "consumer/trace/model/table.h"
#include "proto/span.h"

/* The clocks that all sequences share. All zeros knows of none. */
struct tw_shared_clocks {
    uint32_t trace_clock; /* 0 until a snapshot names one; BOOTTIME stands in */
    struct tw_id_map histories;
};

/* A clock that one sequence defined, against a shared one. */
struct tw_private_clock {
    uint32_t base_clock; /* 0 if the clock is undefined */
    bool is_incremental;
    uint64_t unit_ns;
    uint64_t ticks; /* the running sum of an incremental clock */
    uint64_t offset_ns;
};

/* By id, from TW_CLOCK_FIRST_PRIVATE. All zeros has none. */
struct tw_private_clocks {
    struct tw_private_clock *items;
    size_t capacity;
};

void tw_shared_clocks_deinit(struct tw_shared_clocks *clocks);

/* Learns from a ClockSnapshot. Returns 0, -EBADMSG or -ENOMEM. */
int tw_clocks_add_snapshot(struct tw_shared_clocks *shared, struct tw_private_clocks *own,
                           uint32_t machine, struct tw_span encoded);

/* One clock's entry in a ClockSnapshot; absent if it has none. */
struct tw_span tw_snapshot_find(struct tw_span snapshot, uint32_t clock);

/* 0 for an absent one. */
uint64_t tw_reading_ns(struct tw_span reading);

static inline uint64_t tw_snapshot_reading(struct tw_span snapshot, uint32_t clock) {
    return tw_reading_ns(tw_snapshot_find(snapshot, clock));
}

uint64_t tw_clocks_convert(const struct tw_shared_clocks *shared, uint32_t machine, uint32_t clock,
                           uint64_t ns);

static inline uint32_t tw_trace_clock(const struct tw_shared_clocks *shared) {
    return shared->trace_clock ? shared->trace_clock : TW_CLOCK_BOOTTIME;
}

static inline bool tw_clock_is_private(uint32_t clock) {
    return clock >= TW_CLOCK_FIRST_PRIVATE && clock <= TW_CLOCK_LAST_PRIVATE;
}

/* Converts `*time` in place, and advances an incremental clock: call it once for every packet that
 * has a timestamp. Clock 0 is the trace's. False if the sequence has not defined the clock. */
static inline bool tw_clocks_resolve(const struct tw_shared_clocks *shared,
                                     struct tw_private_clocks *own, uint32_t machine,
                                     uint32_t clock, uint64_t *time) {
    if (tw_clock_is_private(clock)) {
        const size_t index = clock - TW_CLOCK_FIRST_PRIVATE;
        if (index >= own->capacity || own->items[index].base_clock == 0)
            return false;
        struct tw_private_clock *defined = &own->items[index];
        defined->ticks = *time + (defined->is_incremental ? defined->ticks : 0);
        *time = defined->ticks * defined->unit_ns + defined->offset_ns;
        clock = defined->base_clock;
    }
    if (clock != 0 && clock != tw_trace_clock(shared))
        *time = tw_clocks_convert(shared, machine, clock, *time);
    return true;
}
