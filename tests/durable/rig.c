#include "tests/durable/rig.h"

#include "common/wire/reader.h"
#include "common/wire/trace_fields.h"

enum {
    COUNTER_VALUE = 30 /* of TrackEvent */
};

const char *tw_kill_daemon(struct tw_process daemon) {
    return TW_ASSERT_STATUS(tw_signal_and_wait(daemon, SIGKILL), 128 + SIGKILL).err;
}

struct tw_process tw_crash_and_restart(struct tw_process daemon) {
    const char *log = tw_kill_daemon(daemon);
    ck_assert_msg(!strstr(log, "damaged"), "%s", log);
    return tw_start_daemon("");
}

struct tw_process tw_start_counting(unsigned last, unsigned hz) {
    const struct tw_process counter = tw_spawn("exec durable_count %u %u", last, hz);
    tw_await_value(counter, 10);
    return counter;
}

void tw_await_value(struct tw_process counter, unsigned value) {
    TW_WAIT_UNTIL(tw_has_printed(counter, tw_text("%u\n", value)));
}

unsigned tw_await_count(struct tw_process counter) {
    TW_WAIT_UNTIL(tw_has_printed(counter, "counted "));
    return (unsigned)strtoul(strrchr(tw_read_file(counter.out_path, NULL), ' '), NULL, 10);
}

unsigned tw_read_run(const char *trace, unsigned *first) {
    size_t size;
    const char *data = tw_read_file(trace, &size);
    struct tw_wire_reader reader = tw_wire_reader_of(tw_span_of(data, size));
    unsigned count = 0;
    for (struct tw_wire_field packet; tw_wire_next(&reader, &packet);) {
        const struct tw_span event = tw_wire_find(packet.bytes, TW_PACKET_TRACK_EVENT).bytes;
        const unsigned value = (unsigned)tw_wire_find(event, COUNTER_VALUE).value;
        if (value == 0)
            continue;
        if (count == 0)
            *first = value;
        if (value != *first + count)
            ck_abort_msg("%s has %u after %u", trace, value, *first + count - 1);
        count++;
    }
    ck_assert(!reader.is_malformed);
    const struct tw_reported report = tw_run_report(trace);
    ck_assert_uint_eq(report.events, count);
    ck_assert_uint_eq(report.undecodable_events + report.lost_events, 0);
    return count;
}

void tw_assert_counts_to(const char *trace, unsigned last) {
    unsigned first = 0;
    ck_assert_uint_eq(tw_read_run(trace, &first), last);
    ck_assert_uint_eq(first, 1);
}

const char *tw_ask_catalog(const char *sql) {
    tw_run_ok("tracewire sessions -n 1"); /* which waits for what is still to be written */
    return tw_run_ok("sqlite3 -cmd '.timeout 10000' \"$TRACEWIRE_STATE_DIR\"/catalog.db \"%s\"",
                     sql);
}

const char *tw_newest_state(void) {
    json_t *sessions = tw_run_json("tracewire sessions --json");
    const char *state =
        tw_text("%s", json_string_value(json_object_get(json_array_get(sessions, 0), "state")));
    json_decref(sessions);
    return state;
}

unsigned tw_assert_parts_count_to(const char *name, unsigned last) {
    json_t *session = tw_run_json(tw_text("tracewire sessions show %s --json", name));
    const json_t *traces = json_object_get(session, "stored_traces");
    const size_t n_parts = json_array_size(traces);
    unsigned next = 1;
    for (size_t i = 0; i < n_parts; i++) {
        tw_run_ok("tracewire sessions get %s --trace %u -o part", name,
                  (unsigned)tw_json_number(json_array_get(traces, i), "id"));
        unsigned first = next;
        const unsigned count = tw_read_run("part", &first);
        ck_assert_uint_eq(first, next);
        next += count;
    }
    json_decref(session);
    ck_assert_uint_eq(next - 1, last);
    return (unsigned)n_parts;
}
