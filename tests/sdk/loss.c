/* When events must go, the rest still decode and the count is exact. */
#include <signal.h>

#include "tests/sdk/rig.h"

static struct tw_reported assert_all_accounted_for(uint64_t n_written) {
    const struct tw_reported report = tw_run_report("t.pftrace");
    ck_assert_uint_eq(report.events + report.lost_events, n_written);
    ck_assert_uint_eq(report.undecodable_events, 0);
    ck_assert_uint_eq(tw_json_number(report.json, "unmatched_ends"), 0);
    return report;
}

/* Ten million events of over ten bytes, in memory large enough that the ring sees them all. */
TW_TEST(a_ring_that_wrapped_a_hundred_times_still_decodes) {
    (void)tw_run_ok("TRACEWIRE_SHM_SIZE=256mb tracewire record -b 1mb -o t.pftrace --"
                    " sdk-workload ring 5000");
    const struct tw_reported report = tw_run_report("t.pftrace");
    ck_assert_uint_eq(report.lost_events, 0);
    ck_assert_uint_eq(report.undecodable_events, 0);
    ck_assert_uint_gt(report.events, 50000);
    ck_assert_uint_lt(report.events, 100000);
    ck_assert_uint_eq(tw_reported_count(report, "rare"), 3);
    ck_assert_uint_eq(report.n_processes, 1);
    ck_assert_str_eq(report.processes[0].name, "5000");
    ck_assert_uint_eq(report.processes[0].events, report.events);
    if (!tw_has_reader())
        return;
    ck_assert_str_eq(tw_query("t.pftrace",
                              "SELECT name, thread, process, count(*) FROM " TW_NAMED_SLICES
                              " GROUP BY 1, 2, 3 UNION ALL SELECT name, '-', '-', CAST(max(value)"
                              " AS INT) FROM counter JOIN process_counter_track t"
                              " ON t.id = track_id"),
                     tw_text("rare,blocks,5000,3\nwork,sdk-workload,5000,%llu\nround,-,-,4999",
                             (unsigned long long)tw_reported_count(report, "work")));
}

TW_TEST(threads_writing_flat_out_account_for_every_event) {
    const unsigned n_slices = tw_test_repetitions(3000000);
    (void)tw_run_ok(
        "TRACEWIRE_SHM_SIZE=32kb tracewire record -o t.pftrace -- sdk-workload flood %u", n_slices);
    const struct tw_reported report = assert_all_accounted_for(UINT64_C(6) * n_slices);
    ck_assert_uint_gt(report.lost_events, 0);
    ck_assert_uint_eq(tw_reported_loss(report, "shared_memory_full"), report.lost_events);
    tw_assert_rows("SELECT name, max(depth), count(*) FROM " TW_NAMED_SLICES " GROUP BY 1",
                   tw_text("work,0,%llu", (unsigned long long)tw_reported_count(report, "work")));
}

/* Together they fill several times what the ring would hold without its backlog. */
TW_TEST(many_processes_and_a_stalled_file_lose_no_event_uncounted) {
    (void)tw_run_ok("mkfifo pipe written; (cat written; cat) <pipe >t.pftrace &"
                    " tracewire record -o pipe -- sh -c 'for i in $(seq 12); do"
                    " sdk-workload slices 500000 & done; wait; : >written' && wait");
    ck_assert_uint_eq(assert_all_accounted_for(12 * 1000000).n_processes, 12);
}

/* The first workload writes more than the largest backlog. */
TW_TEST(a_stalled_recording_slows_its_producer_until_another_needs_it) {
    const struct tw_process daemon = tw_start_daemon("");
    const struct tw_process reader =
        tw_spawn("mkfifo pipe go; (cat go; cat) <pipe >stalled.pftrace");
    TW_WAIT_UNTIL(access("go", F_OK) == 0);
    const struct tw_process stalled = tw_spawn("exec tracewire record -o pipe");
    TW_WAIT_UNTIL(tw_has_printed(stalled, "Recording"));
    (void)tw_run_ok("TRACEWIRE_SHM_SIZE=4mb sdk-workload slices 8000000");
    const struct tw_process recorder = tw_start_recording("");
    TW_WAIT_UNTIL(tw_has_printed(recorder, "Recording")); /* the first session satisfies the rig */
    (void)tw_run_ok("sdk-workload slices 500000");
    tw_stop_recording(recorder);
    ck_assert_uint_eq(assert_all_accounted_for(1000000).lost_events, 0);

    (void)tw_run_ok(": >go");
    tw_stop_recording(stalled);
    tw_wait(reader);
    tw_stop_daemon(daemon);
    const struct tw_reported report = tw_run_report("stalled.pftrace");
    ck_assert_uint_gt(report.lost_events, 1000000);
    ck_assert_uint_eq(report.events + report.lost_events, 17000000);
}

TW_TEST(a_producer_that_exits_while_dropping_is_counted_exactly) {
    const struct tw_process daemon = tw_start_daemon("");
    const struct tw_process recorder = tw_start_recording("");
    (void)tw_run_ok("TRACEWIRE_SHM_SIZE=64kb sdk-workload gap %d exit", daemon.pid);
    kill(daemon.pid, SIGCONT);
    TW_ASSERT_CONTAINS(tw_stop_recording(recorder), "TRACEWIRE_SHM_SIZE");
    tw_stop_daemon(daemon);

    const struct tw_reported report = assert_all_accounted_for(100004);
    ck_assert_uint_gt(report.events, 4000);
    ck_assert_uint_gt(report.lost_events, 90000);
}

/* Perfetto's service reads no ledger, so there the count comes from the writer's own packet. The
 * last end of a dropped begin comes after that packet, and so goes uncounted. */
TW_TEST_ROWS(slices_nest_rightly_after_a_gap, TW_N_SERVICE_MAKES) {
    const struct tw_process service = tw_start_service((enum tw_service_make)row);
    const struct tw_process recorder = tw_start_recording("-b 8mb");
    (void)tw_run_ok("TRACEWIRE_SHM_SIZE=64kb sdk-workload gap %d resume", service.pid);
    tw_await_deaths_noticed((enum tw_service_make)row);
    tw_stop_recording(recorder);
    tw_stop_service(service);

    const struct tw_reported report =
        assert_all_accounted_for(row == TW_OUR_SERVICE ? 100207 : 100206);
    ck_assert_uint_gt(report.lost_events, 90000);
    ck_assert_uint_eq(tw_reported_slice(report, "ends in the gap", "late_ends"), 1);
    tw_assert_rows("SELECT name, depth, count(*), min(dur) >= 0,"
                   " count(extract_arg(arg_set_id, 'debug.tracewire_late')) +"
                   " count(extract_arg(arg_set_id, 'debug.tracewire.late'))"
                   " FROM slice WHERE name != 'work' GROUP BY 1, 2",
                   "after,1,100,1,0\nends in the gap,1,1,1,1\nouter,0,1,1,0\n"
                   "still in outer,1,1,1,0");
}

TW_TEST(long_strings_arrive_whole_and_one_too_large_is_counted) {
    (void)tw_run_ok("tracewire record -o t.pftrace -- sdk-workload long-strings");
    ck_assert_uint_eq(assert_all_accounted_for(368 + 5).lost_events, 2);
    tw_assert_rows("SELECT name, depth, count(*), total(extract_arg(arg_set_id, 'debug.size') ="
                   " ifnull(length(extract_arg(arg_set_id, 'debug.text')), 0)) FROM slice"
                   " GROUP BY 1, 2",
                   "fits,1,368,368\nouter,0,1,0\nstill in outer,1,1,0");
}

TW_TEST(an_event_in_a_signal_handler_is_recorded_or_counted) {
    const char *n_written = tw_run_ok("tracewire record -o t.pftrace -- sdk-workload signals 300");
    assert_all_accounted_for(strtoull(n_written, NULL, 10));
}

TW_TEST(a_mistyped_memory_size_is_reported_and_costs_no_events) {
    const struct tw_outcome outcome = TW_ASSERT_STATUS(
        tw_run("TRACEWIRE_SHM_SIZE=64 tracewire record -o t.pftrace -- sdk-workload slices 5"), 0);
    TW_ASSERT_CONTAINS(outcome.err, "TRACEWIRE_SHM_SIZE was ignored");
    ck_assert_uint_eq(tw_run_report("t.pftrace").events, 10);
}
