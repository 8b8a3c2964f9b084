/* The report's figures for slices, on traces whose right answers are plain to see. */
#include "tests/report/builder.h"

#define ASSERT_SLICE(report, name, key, expected)                                                  \
    ck_assert_uint_eq(tw_reported_slice(report, name, key), expected)

TW_TEST(self_time_leaves_out_the_slices_within) {
    struct writer writer = start_writer(7, 8);
    begin(&writer, 1000, "request");
    slice(&writer, 1100, 300, "query");
    emit(&writer, (struct event){TW_EVENT_TYPE_INSTANT, 1450, .name = "tick"});
    slice(&writer, 1500, 400, "query");
    end(&writer, 2000);

    const struct tw_reported report = report_built();
    ck_assert_uint_eq(report.events, 7);
    ck_assert_uint_eq(tw_json_number(report.json, "duration_ns"), 1000);
    ASSERT_SLICE(report, "request", "total_ns", 1000);
    ASSERT_SLICE(report, "request", "self_ns", 300);
    ASSERT_SLICE(report, "tick", "instants", 1);
    ck_assert_str_eq(tw_run_ok("tracewire report trace"),
                     "7 events from 1 process over 1.00 us\n\n"
                     "     COUNT     TOTAL      SELF       P50       P99       MAX  SLICE\n"
                     "         2    700 ns    700 ns    300 ns    400 ns    400 ns  query\n"
                     "         1   1.00 us    300 ns   1.00 us   1.00 us   1.00 us  request\n"
                     "         1         -         -         -         -         -  tick\n\n"
                     "    EVENTS      SELF   THREADS       PID  PROCESS\n"
                     "         7   1.00 us         1         7  process 7\n\n"
                     "No losses were recorded.\n");
}

TW_TEST(a_random_trace_gives_perfettos_figures) {
    uint64_t random = tw_test_seed();
    const unsigned n_events = 150000; /* enough to move the sorting window along */
    build_random_trace(&random, n_events);
    const struct tw_reported report = report_built();
    ck_assert_uint_eq(report.events, n_events);
    ck_assert_uint_eq(tw_reported_pid(report, 10).events + tw_reported_pid(report, 11).events,
                      n_events);
    tw_assert_perfetto_agrees(report, "trace");
}

TW_TEST(events_are_counted_by_process_and_thread) {
    struct writer writers[] = {start_writer(7, 70), start_writer(9, 90), start_writer(7, 71)};
    describe_track(&writers[0], 1, "counter");
    for (unsigned i = 0; i < TW_COUNT(writers); i++)
        for (unsigned j = 0; j <= i; j++)
            slice(&writers[i], 100 * j, 10, "work");
    emit(&writers[2], (struct event){TW_EVENT_TYPE_COUNTER, 900, .track = 1});

    const struct tw_reported report = report_built();
    ck_assert_uint_eq(report.n_processes, 2);
    ck_assert_uint_eq(tw_reported_pid(report, 9).events, 4);
    const struct tw_reported_process process = tw_reported_pid(report, 7);
    ck_assert_str_eq(process.name, "process 7");
    ck_assert_uint_eq(process.events, 9);
    ck_assert_uint_eq(process.n_threads, 2);
    ck_assert_str_eq(process.threads[0].name, "thread 71");
    ck_assert_uint_eq(process.threads[0].events, 7);
    ck_assert_int_eq(process.threads[1].tid, 70);
}

TW_TEST(recursion_counts_once_in_the_total) {
    struct writer writer = start_writer(7, 8);
    begin(&writer, 0, "walk"); /* never ends */
    begin(&writer, 100, "walk");
    begin(&writer, 110, "visit");
    slice(&writer, 120, 50, "walk");
    end(&writer, 180);
    end(&writer, 200);

    const struct tw_reported report = report_built();
    ASSERT_SLICE(report, "walk", "count", 3);
    ASSERT_SLICE(report, "walk", "unfinished", 1);
    ASSERT_SLICE(report, "walk", "total_ns", 100);
    ASSERT_SLICE(report, "walk", "self_ns", 80);
    ASSERT_SLICE(report, "visit", "self_ns", 20);
}

TW_TEST(an_end_with_no_begin_is_left_out) {
    struct writer writer = start_writer(7, 8);
    end(&writer, 50);
    slice(&writer, 100, 10, "work");
    end(&writer, 150);

    const struct tw_reported report = report_built();
    ck_assert_uint_eq(report.events, 4);
    ck_assert_uint_eq(tw_json_number(report.json, "unmatched_ends"), 2);
    ASSERT_SLICE(report, "work", "total_ns", 10);
}

TW_TEST(begins_that_never_end_do_not_hide_later_slices) {
    struct writer writer = start_writer(7, 8);
    for (uint64_t i = 0; i < 5000; i++) {
        begin(&writer, 100 * i, "leaked");
        slice(&writer, 100 * i + 10, 7, "work");
    }
    const struct tw_reported report = report_built();
    ASSERT_SLICE(report, "leaked", "unfinished", 5000);
    ASSERT_SLICE(report, "work", "total_ns", 5000 * 7);
}

TW_TEST(shared_tracks_past_times_and_legacy_events_pair_up_as_in_perfetto) {
    struct writer first = start_writer(7, 70);
    struct writer second = start_writer(7, 71);
    describe_track(&first, 5, "requests");
    for (uint64_t i = 0; i < 100; i++)
        emit(&second, (struct event){TW_EVENT_TYPE_END, 1000 * i + 600, .track = 5});
    for (uint64_t i = 0; i < 100; i++)
        emit(&first, (struct event){TW_EVENT_TYPE_BEGIN, 1000 * i, "request", .track = 5});
    slice(&first, 200000, 100, "inner");
    slice(&first, 199000, 5000, "written afterwards");
    emit(&first, (struct event){.phase = 'X', .at_ns = 300000, .name = "whole", .duration_us = 3});
    for (uint64_t id = 1; id <= 2; id++) {
        emit(&second,
             (struct event){.phase = 'e', .at_ns = 400000 + 50 * id, "async", .legacy_id = id});
        emit(&first, (struct event){.phase = 'b', .at_ns = 400000 + id, "async", .legacy_id = id});
    }

    const struct tw_reported report = report_built();
    ASSERT_SLICE(report, "request", "total_ns", 100 * 600);
    ASSERT_SLICE(report, "written afterwards", "self_ns", 4900);
    ASSERT_SLICE(report, "whole", "total_ns", 3000);
    ASSERT_SLICE(report, "async", "max_ns", 98);
    tw_assert_perfetto_agrees(report, "trace");
}

TW_TEST(an_event_that_misses_the_sorting_window_is_owned_up_to) {
    struct writer writer = start_writer(7, 8);
    for (uint64_t i = 1; i <= 70000; i++)
        slice(&writer, 100 * i, 10, "work");
    emit(&writer, (struct event){TW_EVENT_TYPE_INSTANT, 1, .name = "long ago"});
    const struct tw_reported report = report_built();
    ck_assert_uint_eq(tw_json_number(report.json, "out_of_order_events"), 1);
    TW_ASSERT_CONTAINS(report.warnings, "out of order");
}

TW_TEST_ROWS(percentiles_are_exact_and_then_within_their_stated_error, 2) {
    const uint64_t count = row == 0 ? 65536 : 100000;
    struct writer writer = start_writer(7, 8);
    for (uint64_t i = 0; i < count; i++)
        slice(&writer, writer.now_ns, (i * 7919 % count + 1) * 10, "work"); /* 10, 20... shuffled */

    const struct tw_reported report = report_built();
    const json_t *work = json_array_get(json_object_get(report.json, "slices"), 0);
    ck_assert(json_is_true(json_object_get(work, "percentiles_exact")) == (row == 0));
    const double p50 = row == 0 ? 327680 : 500000;
    const double p99 = row == 0 ? 648810 : 990000;
    ck_assert_double_eq_tol((double)tw_json_number(work, "p50_ns"), p50, 0.5 + row * p50 * 0.004);
    ck_assert_double_eq_tol((double)tw_json_number(work, "p99_ns"), p99, 0.5 + row * p99 * 0.004);
    ck_assert_uint_eq(tw_json_number(work, "max_ns"), count * 10);
    ck_assert_uint_eq(tw_json_number(work, "total_ns"), count * (count + 1) * 5);
}

static void put_snapshot(uint32_t base, uint64_t base_ns, uint32_t clock, uint64_t ticks,
                         uint64_t unit_ns) {
    const uint64_t readings[][3] = {{base, base_ns, 1}, {clock, ticks, unit_ns}};
    const size_t packet = open_packet(8);
    const size_t snapshot = tw_wire_begin(&built, TW_PACKET_CLOCK_SNAPSHOT);
    for (size_t i = 0; i < TW_COUNT(readings); i++) {
        const size_t reading = tw_wire_begin(&built, TW_SNAPSHOT_CLOCK);
        tw_wire_put_varint(&built, TW_READING_CLOCK_ID, readings[i][0]);
        tw_wire_put_varint(&built, TW_READING_TIMESTAMP, readings[i][1]);
        tw_wire_put_varint(&built, TW_READING_UNIT_NS, readings[i][2]);
        tw_wire_end(&built, reading);
    }
    tw_wire_end(&built, snapshot);
    tw_wire_end(&built, packet);
}

static void put_event_on_clock(uint32_t clock, uint64_t ticks, enum tw_event_type type) {
    const size_t packet = open_packet(8);
    tw_wire_put_varint(&built, TW_PACKET_TIMESTAMP, ticks);
    tw_wire_put_varint(&built, TW_PACKET_TIMESTAMP_CLOCK_ID, clock);
    const size_t event = tw_wire_begin(&built, TW_PACKET_TRACK_EVENT);
    tw_wire_put_varint(&built, TW_EVENT_TYPE, type);
    tw_wire_put_bytes(&built, TW_EVENT_NAME, tw_span_of_text("sleep"));
    tw_wire_end(&built, event);
    tw_wire_end(&built, packet);
}

TW_TEST(clocks_convert_through_the_snapshot_before_each_event) {
    put_snapshot(TW_CLOCK_BOOTTIME, 50000, TW_CLOCK_MONOTONIC, 10000, 1);
    put_snapshot(TW_CLOCK_BOOTTIME, 90000, TW_CLOCK_MONOTONIC, 20000, 1); /* after a suspend */
    put_snapshot(TW_CLOCK_MONOTONIC, 10000, 65, 2, 1000);
    put_event_on_clock(65, 3, TW_EVENT_TYPE_BEGIN);                   /* BOOTTIME 51000 */
    put_event_on_clock(TW_CLOCK_MONOTONIC, 20500, TW_EVENT_TYPE_END); /* BOOTTIME 90500 */
    const struct tw_reported report = report_built();
    ASSERT_SLICE(report, "sleep", "total_ns", 39500);
    tw_assert_perfetto_agrees(report, "trace");
}
