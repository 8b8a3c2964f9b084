#include "consumer/trace/model/clocks.h"

#include <errno.h>

#include "common/wire/message.h"
#include "common/wire/reader.h"
#include "proto/perfetto/service_packets.pb.h"

enum {
    HISTORY_LENGTH = 4096 /* the older half is forgotten when it fills */
};

struct offset {
    uint64_t since_ns;
    uint64_t to_trace_ns; /* modulo 2^64 */
};

/* One machine's clock against the trace's, in order of `since_ns`. */
struct history {
    struct tw_id_entry entry;
    struct offset *offsets;
    size_t count;
    size_t capacity;
};

void tw_shared_clocks_deinit(struct tw_shared_clocks *clocks) {
    TW_ID_MAP_FOREACH(struct history, history, &clocks->histories)
        free(history->offsets);
    tw_id_map_deinit(&clocks->histories);
}

struct tw_span tw_snapshot_find(struct tw_span snapshot, uint32_t clock) {
    struct tw_wire_reader fields = tw_wire_reader_of(snapshot);
    for (struct tw_wire_field field; tw_wire_next(&fields, &field);)
        if (field.number == TW_SNAPSHOT_CLOCK &&
            tw_wire_find(field.bytes, TW_READING_CLOCK_ID).value == clock)
            return field.bytes;
    return (struct tw_span){0};
}

uint64_t tw_reading_ns(struct tw_span reading) {
    const uint64_t unit_ns = tw_wire_find(reading, TW_READING_UNIT_NS).value;
    return tw_wire_find(reading, TW_READING_TIMESTAMP).value * (unit_ns ? unit_ns : 1);
}

uint64_t tw_clocks_convert(const struct tw_shared_clocks *shared, uint32_t machine, uint32_t clock,
                           uint64_t ns) {
    const struct history *history =
        tw_id_map_find(&shared->histories, (struct tw_id){machine, clock});
    if (!history || history->count == 0)
        return ns; /* durations on it are still right */
    size_t found = 0;
    for (size_t past = history->count; past - found > 1;) {
        const size_t middle = found + (past - found) / 2;
        if (history->offsets[middle].since_ns <= ns)
            found = middle;
        else
            past = middle;
    }
    return ns + history->offsets[found].to_trace_ns;
}

static int remember_offset(struct tw_shared_clocks *shared, struct tw_id clock,
                           struct offset offset) {
    struct history *history = tw_id_map_obtain(&shared->histories, clock, sizeof *history);
    if (!history || !TW_ARRAY_REACH(history->offsets, history->capacity, history->count))
        return -ENOMEM;
    if (history->count > 0 && offset.since_ns <= history->offsets[history->count - 1].since_ns)
        return 0;
    history->offsets[history->count++] = offset;
    if (history->count == HISTORY_LENGTH) {
        history->count /= 2;
        memcpy(history->offsets, history->offsets + history->count, history->count * sizeof offset);
    }
    return 0;
}

static uint64_t unit_of(const perfetto_Clock *reading) {
    return reading->unit_multiplier_ns ? reading->unit_multiplier_ns : 1;
}

static uint64_t ns_of(const perfetto_Clock *reading) {
    return reading->timestamp * unit_of(reading);
}

static int define_private(struct tw_private_clocks *own, const perfetto_Clock *reading,
                          const perfetto_Clock *base) {
    const size_t index = reading->clock_id - TW_CLOCK_FIRST_PRIVATE;
    if (!TW_ARRAY_REACH(own->items, own->capacity, index))
        return -ENOMEM;
    own->items[index] = (struct tw_private_clock){.base_clock = base->clock_id,
                                                  .is_incremental = reading->is_incremental,
                                                  .unit_ns = unit_of(reading),
                                                  .ticks = reading->timestamp,
                                                  .offset_ns = ns_of(base) - ns_of(reading)};
    return 0;
}

/* The trace's clock if the snapshot has it, else its first shared one, else NULL. */
static const perfetto_Clock *choose_base(const perfetto_ClockSnapshot *snapshot,
                                         uint32_t trace_clock) {
    const perfetto_Clock *base = NULL;
    for (size_t i = 0; i < snapshot->clocks_count; i++) {
        const uint32_t id = snapshot->clocks[i].clock_id;
        if (id == trace_clock || (!base && id != 0 && !tw_clock_is_private(id)))
            base = &snapshot->clocks[i];
    }
    return base;
}

int tw_clocks_add_snapshot(struct tw_shared_clocks *shared, struct tw_private_clocks *own,
                           uint32_t machine, struct tw_span encoded) {
    perfetto_ClockSnapshot snapshot = {0};
    if (!tw_message_decode(TW_MESSAGE(perfetto_ClockSnapshot, &snapshot), encoded))
        return -EBADMSG;
    if (shared->trace_clock == 0 && !tw_clock_is_private(snapshot.primary_trace_clock))
        shared->trace_clock = snapshot.primary_trace_clock;
    const perfetto_Clock *base = choose_base(&snapshot, tw_trace_clock(shared));
    int rc = 0;
    for (size_t i = 0; base && i < snapshot.clocks_count && rc == 0; i++) {
        const perfetto_Clock *reading = &snapshot.clocks[i];
        if (tw_clock_is_private(reading->clock_id))
            rc = define_private(own, reading, base);
        else if (reading != base && base->clock_id == tw_trace_clock(shared))
            rc = remember_offset(shared, (struct tw_id){machine, reading->clock_id},
                                 (struct offset){ns_of(reading), ns_of(base) - ns_of(reading)});
    }
    return rc;
}
