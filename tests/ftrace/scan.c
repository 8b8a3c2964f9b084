#include "common/wire/reader.h"
#include "common/wire/trace_fields.h"
#include "tests/ftrace/rig.h"

enum {
    PACKET_FTRACE_STATS = 34,
    BUNDLE_CPU = 1,
    BUNDLE_EVENT = 2,
    BUNDLE_LOST_EVENTS = 3,
    BUNDLE_COMPACT_SCHED = 4,
    BUNDLE_CLOCK = 5,
    COMPACT_SWITCH_TIMES = 1,
    COMPACT_WAKING_TIMES = 7,
    EVENT_PID = 2,
    PRINT_TEXT = 2,
    SYSCALL_ID = 1,
    STATS_CPU = 2,
    STATS_ERRORS = 5,
    STATS_FAILED_EVENTS = 7,
    CPU_OVERRUN = 3,
};

static uint64_t bit(uint64_t number) {
    return UINT64_C(1) << TW_MIN(number, 63U);
}

static void scan_event(struct tw_scan *scan, struct tw_span event, const char *marker_text) {
    scan->n_events++;
    scan->n_of_other_threads += tw_wire_find(event, EVENT_PID).value != (uint64_t)gettid();
    struct tw_wire_reader reader = tw_wire_reader_of(event);
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);) {
        if (!field.bytes.data || field.number >= TW_N_SCAN_FIELDS)
            continue;
        scan->n_by_field[field.number]++;
        if (field.number == TW_SCAN_SYS_ENTER || field.number == TW_SCAN_SYS_EXIT)
            scan->syscalls |= bit(tw_wire_find(field.bytes, SYSCALL_ID).value);
        const struct tw_span text = tw_wire_find(field.bytes, PRINT_TEXT).bytes;
        scan->n_markers += field.number == TW_SCAN_PRINT && text.data &&
                           memmem(text.data, text.size, marker_text, strlen(marker_text));
    }
}

static void scan_column(struct tw_scan *scan, struct tw_span times, enum tw_scan_field field) {
    size_t count = 0;
    for (size_t i = 0; i < times.size; i++)
        count += times.data[i] < 0x80;
    scan->n_events += count;
    scan->n_compact += count;
    scan->n_by_field[field] += count;
}

static void scan_bundle(struct tw_scan *scan, struct tw_span bundle, const char *marker_text) {
    const size_t n_before = scan->n_events;
    struct tw_wire_reader reader = tw_wire_reader_of(bundle);
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);)
        if (field.number == BUNDLE_EVENT)
            scan_event(scan, field.bytes, marker_text);
    const struct tw_span compact = tw_wire_find(bundle, BUNDLE_COMPACT_SCHED).bytes;
    scan_column(scan, tw_wire_find(compact, COMPACT_SWITCH_TIMES).bytes, TW_SCAN_SCHED_SWITCH);
    scan_column(scan, tw_wire_find(compact, COMPACT_WAKING_TIMES).bytes, TW_SCAN_SCHED_WAKING);
    scan->n_loss_marks += tw_wire_find(bundle, BUNDLE_LOST_EVENTS).value;
    scan->clock = tw_wire_find(bundle, BUNDLE_CLOCK).value;
    if (scan->n_events > n_before)
        scan->cpus |= bit(tw_wire_find(bundle, BUNDLE_CPU).value);
}

static void scan_stats(struct tw_scan *scan, struct tw_span stats) {
    scan->n_overrun = 0;
    struct tw_wire_reader reader = tw_wire_reader_of(stats);
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);)
        if (field.number == STATS_CPU)
            scan->n_overrun += tw_wire_find(field.bytes, CPU_OVERRUN).value;
        else if (field.number >= STATS_ERRORS && field.number <= STATS_FAILED_EVENTS)
            scan->setup_problems =
                tw_text("%s%.*s;", scan->setup_problems, TW_SPAN_FORMAT(field.bytes));
}

const struct tw_scan *tw_scan(const char *trace, const char *marker_text) {
    struct tw_scan *scan = tw_test_keep(calloc(1, sizeof *scan));
    scan->setup_problems = "";
    size_t size;
    const char *bytes = tw_read_file(trace, &size);
    struct tw_wire_reader reader = tw_wire_reader_of(tw_span_of(bytes, size));
    for (struct tw_wire_field packet; tw_wire_next(&reader, &packet);) {
        const struct tw_span bundle = tw_wire_find(packet.bytes, TW_PACKET_FTRACE_EVENTS).bytes;
        const struct tw_span stats = tw_wire_find(packet.bytes, PACKET_FTRACE_STATS).bytes;
        if (bundle.data)
            scan_bundle(scan, bundle, marker_text);
        if (stats.data)
            scan_stats(scan, stats);
    }
    ck_assert(!reader.is_malformed);
    return scan;
}
