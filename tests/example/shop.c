/* The example from end to end: recorded as the manual says, and counted by both readers. */
#include "tests/support/perfetto.h"
#include "tests/support/report.h"

enum {
    N_WORKERS = 3,
    N_REQUESTS = 600,
    WORKER_EVENTS = 2 + 7 * N_REQUESTS / N_WORKERS,
    SERVER_EVENTS = 3 * N_WORKERS + 2 * N_REQUESTS,
};

static struct tw_reported record(const char *flags) {
    TW_ASSERT_STATUS(tw_run("mkdir -p tmp"), 0);
    TW_ASSERT_CONTAINS(
        tw_run_ok("tracewire record -o trace -- env TMPDIR=tmp tracewire-example %s", flags),
        "Served 600 requests");
    ck_assert_str_eq(tw_run_ok("ls -A tmp"), "");
    return tw_run_report("trace");
}

TW_TEST(every_event_arrives_and_the_slow_query_tops_the_report) {
    const struct tw_reported report = record("");
    ck_assert_uint_eq(report.events, SERVER_EVENTS + N_WORKERS * WORKER_EVENTS);
    ck_assert_uint_eq(json_array_size(json_object_get(report.json, "losses")), 0);
    ck_assert_uint_eq(report.n_processes, 1 + N_WORKERS);
    for (size_t i = 0; i < report.n_processes; i++) {
        const bool is_worker = report.processes[i].n_threads == 1;
        ck_assert_uint_eq(report.processes[i].events, is_worker ? WORKER_EVENTS : SERVER_EVENTS);
    }
    const json_t *top = json_array_get(json_object_get(report.json, "slices"), 0);
    ck_assert_str_eq(json_string_value(json_object_get(top, "name")), "sum orders");

    tw_assert_perfetto_agrees(report, "trace");
    if (tw_has_reader())
        ck_assert_str_eq(tw_query("trace", "SELECT (SELECT count(*) FROM counter), count(*),"
                                           " count(DISTINCT int_value)"
                                           " FROM slice JOIN args USING (arg_set_id)"
                                           " WHERE name = 'handle request'"
                                           " AND key = 'debug.customer'"),
                         "600,600,200");
}

TW_TEST(with_the_index_it_does_the_same_work_and_builds_one_per_worker) {
    const struct tw_reported report = record("--index");
    ck_assert_uint_eq(report.events, SERVER_EVENTS + N_WORKERS * (WORKER_EVENTS + 2));
    ck_assert_uint_eq(tw_reported_count(report, "create index"), N_WORKERS);
    ck_assert_uint_eq(tw_reported_count(report, "sum orders"), N_REQUESTS);
}

TW_TEST(it_runs_with_nobody_recording) {
    const struct tw_outcome outcome = TW_ASSERT_STATUS(tw_run("tracewire-example --index"), 0);
    TW_ASSERT_CONTAINS(outcome.out, "Served 600 requests");
    ck_assert_str_eq(outcome.err, "");
}
