/* Where a merge puts things in time, and what it says that rests on. */
#include <inttypes.h>

#include "tests/merge/hosts.h"
#include "tests/support/perfetto.h"

static void assert_machine(struct tw_reported report, size_t index, const char *name,
                           const char *basis, int64_t error_ns) {
    ck_assert_str_eq(json_string_value(machine_value(report, index, "name")), name);
    ck_assert_str_eq(json_string_value(machine_value(report, index, "alignment")), basis);
    const json_t *error = machine_value(report, index, "error_ns");
    ck_assert_int_eq(json_is_null(error) ? -1 : json_integer_value(error), error_ns);
}

static int64_t shift_of(struct tw_reported report, size_t index) {
    return json_integer_value(machine_value(report, index, "shift_ns"));
}

static void build_measured(const struct host *host, const char *name) {
    build_host(host);
    const struct tw_clock_measurement measurement = {NOON_NS - host->boot_ns, 30, "nats-1"};
    tw_alignment_put_record(&built, name, &measurement, 1);
}

/* Each row is a thing, its time after noon, and its machine's place. */
#define TIMELINE                                                                                   \
    "WITH thing(what, ts, machine) AS ("                                                           \
    "SELECT s.name || ' ' || dur, ts, thread.machine_id FROM slice s "                             \
    "JOIN thread_track t ON s.track_id = t.id JOIN thread USING (utid) "                           \
    "UNION ALL SELECT 'counter', ts, p.machine_id FROM counter c "                                 \
    "JOIN process_counter_track t ON c.track_id = t.id JOIN process p USING (upid) "               \
    "UNION ALL SELECT 'turn ' || dur, ts, thread.machine_id FROM sched JOIN thread USING (utid) "  \
    "WHERE tid = 8 "                                                                               \
    "UNION ALL SELECT 'sample', ts, machine_id FROM perf_sample JOIN thread USING (utid) "         \
    "UNION ALL SELECT a.name || ' to ' || t.name || ' in ' || (b.ts - a.ts), b.ts + 1, NULL "      \
    "FROM flow JOIN slice a ON slice_out = a.id JOIN slice b ON slice_in = b.id "                  \
    "JOIN track t ON b.track_id = t.id) "                                                          \
    "SELECT what, ts - %" PRId64 " AS at, (SELECT count(DISTINCT machine) FROM thing earlier "     \
    "WHERE earlier.ts <= thing.ts) FROM thing ORDER BY ts"

static const char *story(int starts_ns, int place, const char *name) {
    return tw_text("call 500,%d,%d\n%sabsolute 0,%d,%d\nmonotonic 0,%d,%d\ncounter,%d,%d\n"
                   "turn 100,%d,%d\nturn 200,%d,%d\nsample,%d,%d",
                   starts_ns + SLICE_AT, place,
                   place > 1 ? tw_text("flow: call to %s in 10000,%d,%d\n", name,
                                       starts_ns + SLICE_AT + 1, place)
                             : "",
                   starts_ns + ABSOLUTE_AT, place, starts_ns + MONOTONIC_AT, place,
                   starts_ns + COUNTER_AT, place, starts_ns + PLAIN_SWITCH_AT, place,
                   starts_ns + COMPACT_SWITCH_AT, place, starts_ns + SAMPLE_AT, place);
}

/* The wall clocks of the measured hosts are wrong, in the order that would reverse the flow. */
TW_TEST(every_kind_of_event_lines_up_and_a_flow_crosses_hosts) {
    const struct host client = {HOUR_NS * 2, .wall_error_ns = HOUR_NS};
    const struct host server = {HOUR_NS, .wall_error_ns = -HOUR_NS, .starts_ns = 10000};
    build_measured(&client, "client");
    compress_built(TW_PACKET_ZSTD_PACKETS);
    save_as("a");
    build_measured(&server, "server");
    build_host(&(struct host){HOUR_NS * 9, HOUR_NS, 20000, .relay_id = 5, .relay_host = &server});
    compress_built(TW_PACKET_DEFLATED_PACKETS);
    save_as("b");
    build_host(&(struct host){HOUR_NS * 5, .starts_ns = 30000});
    save_as("c");
    tw_run_ok("tracewire merge b a -o ba && gzip <c | tracewire merge ba - -o all");

    const struct tw_reported report = tw_run_report("all");
    assert_machine(report, 0, "server", "measured", 30);
    assert_machine(report, 1, "b/5", "measured", 30 + 40);
    assert_machine(report, 2, "client", "measured", 30);
    assert_machine(report, 3, "standard input", "wall_clock", -1);
    ck_assert_int_eq(shift_of(report, 0), NOON_NS - HOUR_NS);
    ck_assert_uint_eq(report.n_processes, 4);
    ck_assert_uint_eq(tw_json_number(report.json, "duration_ns"), 30000 + COUNTER_AT - SLICE_AT);
    const json_t *kernel = json_object_get(report.json, "kernel");
    ck_assert_uint_eq(tw_json_number(kernel, "begin_ns"), NOON_NS + PLAIN_SWITCH_AT);
    ck_assert_uint_eq(tw_json_number(kernel, "busy_ns"), 1200);
    if (tw_has_reader())
        ck_assert_str_eq(tw_query_clean("all", tw_text(TIMELINE, NOON_NS)),
                         tw_text("%s\n%s\n%s\n%s", story(0, 1, "client"), story(10000, 2, "server"),
                                 story(20000, 3, "b/5"), story(30000, 4, "standard input")));
}

TW_TEST(a_relayed_trace_is_reported_on_the_hosts_clock_with_each_machines_losses) {
    const struct host host = {.boot_ns = HOUR_NS};
    build_host(&host);
    build_host(&(struct host){HOUR_NS * 3, 0, 10000, .relay_id = 5, .relay_host = &host,
                              .dropped_events = 12});
    save_as("hub");
    tw_run_ok("tracewire merge hub -o merged");
    for (int is_merged = 0; is_merged < 2; is_merged++) {
        const struct tw_reported report = tw_run_report(is_merged ? "merged" : "hub");
        ck_assert_uint_eq(tw_json_number(report.json, "duration_ns"),
                          10000 + COUNTER_AT - SLICE_AT);
        ck_assert_uint_eq(tw_json_number(json_object_get(report.json, "kernel"), "duration_ns"),
                          10000 + COMPACT_SWITCH_AT + 200 - PLAIN_SWITCH_AT);
        ck_assert_str_eq(json_string_value(machine_value(report, 1, "alignment")), "relay");
        const json_t *loss = json_array_get(json_object_get(report.json, "losses"), 0);
        ck_assert_uint_eq(tw_json_number(loss, "machine_id"), is_merged ? 2 : 5);
        ck_assert_uint_eq(report.lost_events, 12);
    }
    const char *tables = tw_run_ok("tracewire report merged");
    TW_ASSERT_CONTAINS(tables, "shared memory was full.  (on hub/5)\n");
    TW_ASSERT_CONTAINS(tables, "hub/5: within 40 ns of the clock of hub, by round trips");
}

TW_TEST(without_measurements_it_says_what_the_times_rest_on) {
    const struct host hosts[] = {{.boot_ns = HOUR_NS},
                                 {HOUR_NS, .wall_error_ns = 90, .starts_ns = 500000},
                                 {HOUR_NS * 4, .wall_error_ns = 90},
                                 {HOUR_NS, .has_no_wall_clock = true}};
    for (size_t i = 0; i < TW_COUNT(hosts); i++) {
        build_host(&hosts[i]);
        save_as(tw_text("%zu", i));
    }
    const char *said = TW_ASSERT_STATUS(tw_run("tracewire merge 0 1 2 3 -o all"), 0).err;
    TW_ASSERT_CONTAINS(said, "2: by its own wall clock, whose error is unknown");
    TW_ASSERT_CONTAINS(said, "3: not aligned");
    const struct tw_reported report = tw_run_report("all");
    ck_assert_int_eq(shift_of(report, 0), NOON_NS - HOUR_NS);
    ck_assert_int_eq(shift_of(report, 1), shift_of(report, 0)); /* the same boot */
    ck_assert_int_eq(shift_of(report, 2), NOON_NS - 4 * HOUR_NS + 90);
    ck_assert_int_eq(shift_of(report, 3), shift_of(report, 0));
    assert_machine(report, 3, "3", "none", -1);
}

/* Chromium's traces name MONOTONIC as their clock, and some have no BOOTTIME at all. */
TW_TEST(a_trace_on_another_clock_lines_up_too) {
    size_t packet = open_packet(1);
    const size_t snapshot = tw_wire_begin(&built, TW_PACKET_CLOCK_SNAPSHOT);
    tw_wire_put_varint(&built, TW_SNAPSHOT_PRIMARY_CLOCK, TW_CLOCK_MONOTONIC);
    const uint64_t readings[][2] = {{TW_CLOCK_MONOTONIC, 5000}, {TW_CLOCK_REALTIME, NOON_NS}};
    for (size_t i = 0; i < TW_COUNT(readings); i++) {
        const size_t reading = tw_wire_begin(&built, TW_SNAPSHOT_CLOCK);
        tw_wire_put_varint(&built, TW_READING_CLOCK_ID, readings[i][0]);
        tw_wire_put_varint(&built, TW_READING_TIMESTAMP, readings[i][1]);
        tw_wire_end(&built, reading);
    }
    tw_wire_end(&built, snapshot);
    tw_wire_end(&built, packet);
    packet = open_packet(2);
    tw_wire_put_varint(&built, TW_PACKET_TIMESTAMP, 5000 + 9000);
    const uint8_t instant[] = {TW_TAG(TW_EVENT_TYPE, TW_WIRE_VARINT), TW_EVENT_TYPE_INSTANT};
    tw_wire_put_bytes(&built, TW_PACKET_TRACK_EVENT, tw_span_of(instant, sizeof instant));
    tw_wire_end(&built, packet);
    save_as("browser");
    build_host(&(struct host){.boot_ns = HOUR_NS});
    save_as("host");
    tw_run_ok("tracewire merge browser host -o all");
    ck_assert_uint_eq(tw_json_number(tw_run_report("all").json, "duration_ns"), 9000 - SLICE_AT);
}

TW_TEST(the_bound_spans_every_measurement_against_the_clock_that_hosts_share) {
    build_host(&(struct host){.boot_ns = HOUR_NS});
    save_as("host");
    const struct tw_clock_measurement measurements[] = {
        {9000, 1, "new leader"}, {1000, 10, "old leader"}, {1100, 50, "old leader"}};
    FILE *out = fopen("all", "we");
    TW_AUTO_MERGE struct tw_merge *merge = tw_merge_new(out);
    const size_t firsts[] = {1, 0, 0}, counts[] = {1, 3, 1};
    for (size_t i = 0; i < TW_COUNT(firsts); i++) {
        FILE *in = fopen("host", "re");
        ck_assert(in && out);
        const struct tw_merge_input input = {.fd = fileno(in),
                                             .label = "label",
                                             .machine_name = "web",
                                             .measurements = measurements + firsts[i],
                                             .n_measurements = counts[i]};
        ck_assert_int_eq(tw_merge_add(merge, &input, &(struct tw_trace_flaws){0}, NULL), 0);
        fclose(in);
    }
    ck_assert_int_eq(fclose(out), 0);
    const struct tw_reported report = tw_run_report("all");
    assert_machine(report, 0, "web", "measured", 10);
    assert_machine(report, 1, "web#2", "measured", 80);
    ck_assert_int_eq(shift_of(report, 1), 1070);
    ck_assert_str_eq(json_string_value(machine_value(report, 1, "reference")), "old leader");
    ck_assert_str_eq(json_string_value(machine_value(report, 2, "reference")), "new leader");
}

static void save_flow_steps(const char *path, const uint64_t (*steps)[3], size_t count) {
    for (size_t i = 0; i < count; i++) {
        const size_t packet = open_packet(2);
        tw_wire_put_varint(&built, TW_PACKET_TIMESTAMP, steps[i][0]);
        const size_t event = tw_wire_begin(&built, TW_PACKET_TRACK_EVENT);
        tw_wire_put_varint(&built, TW_EVENT_TYPE, TW_EVENT_TYPE_INSTANT);
        tw_wire_put_fixed64(&built, (uint32_t)steps[i][1], steps[i][2]);
        tw_wire_end(&built, event);
        tw_wire_end(&built, packet);
    }
    save_as(path);
}

TW_TEST(only_flows_that_cross_machines_are_marked) {
    enum {
        GOES_ON = TW_EVENT_FLOW_ID,
        ENDS = TW_EVENT_TERMINATING_FLOW_ID
    };
    /* Flow 1 stays at home. The id 2 is used by each host in turn, and then between them. */
    const uint64_t first[][3] = {{10, GOES_ON, 1}, {11, ENDS, 1},    {20, GOES_ON, 2},
                                 {21, ENDS, 2},    {40, GOES_ON, 2}, {42, ENDS, 2}};
    const uint64_t second[][3] = {{30, GOES_ON, 2}, {31, ENDS, 2}, {41, GOES_ON, 2}};
    save_flow_steps("a", first, TW_COUNT(first));
    save_flow_steps("b", second, TW_COUNT(second));
    TW_ASSERT_CONTAINS(tw_run("tracewire merge a b -o marked").err, "\n3 steps of flows");
    tw_run_ok("tracewire merge a b --no-flow-markers -o plain && "
              "tracewire merge marked --no-flow-markers -o stripped && test $(wc -c <plain) = $(wc "
              "-c <stripped)");
    ck_assert_uint_eq(tw_run_report("marked").events, 9);
}
