/* A finished event is in the trace, however soon and however badly its process or thread ends. */
#include "common/base/bytes.h"
#include "common/base/random.h"
#include "tests/sdk/rig.h"

/* Each process is named after the number of slices that it wrote. */
static void assert_each_kept_its_slices(size_t n_processes, uint64_t n_slices) {
    const struct tw_reported report = tw_run_report("t.pftrace");
    ck_assert_uint_eq(report.n_processes, n_processes);
    for (size_t i = 0; i < report.n_processes; i++)
        ck_assert_uint_eq(report.processes[i].events,
                          2 * strtoull(report.processes[i].name, NULL, 10));
    ck_assert_uint_eq(report.events, 2 * n_slices);
    ck_assert_uint_eq(report.lost_events, 0);
    tw_assert_rows("SELECT count(*), sum(n), sum(n != CAST(process AS INT)) FROM (SELECT process,"
                   " count(*) AS n FROM " TW_NAMED_SLICES " WHERE dur >= 0 GROUP BY pid)",
                   tw_text("%zu,%llu,0", n_processes, (unsigned long long)n_slices));
}

TW_TEST(two_hundred_short_processes_keep_all_their_events) {
    (void)tw_run_ok("tracewire record -o t.pftrace -- sh -c '"
                    "for n in $(seq 1 100); do sdk-workload slices $n; done;"
                    "for n in $(seq 101 200); do sdk-workload slices $n & done; wait'");
    assert_each_kept_its_slices(200, 200 * 201 / 2);
}

/* The counts reach past several chunks, so deaths fall at every distance from a boundary. */
TW_TEST_ROWS(a_process_that_returns_or_dies_keeps_every_finished_event, TW_N_SERVICE_MAKES) {
    static const char *const endings[] = {"return", "kill", "segv", "abort"};
    const unsigned n_runs = tw_test_repetitions(800);
    uint64_t random = tw_test_seed();
    uint64_t n_slices = 0;
    TW_AUTO_BYTES struct tw_bytes script = {0};
    for (unsigned run = 0; run < n_runs; run++) {
        const unsigned n = 1 + (unsigned)tw_random_below(&random, 1500);
        tw_bytes_printf(&script, "sdk-workload slices %u %s\n", n, endings[run % 4]);
        n_slices += n;
    }
    tw_write_file("runs.sh", (const char *)script.data);

    const struct tw_process service = tw_start_service((enum tw_service_make)row);
    const struct tw_process recorder = tw_start_recording("-b 64mb");
    /* Perfetto's service takes its time over large memory: it scrapes every page. */
    tw_run("%s sh runs.sh", row == TW_PERFETTOS_SERVICE ? "TRACEWIRE_SHM_SIZE=256kb" : "");
    tw_await_deaths_noticed((enum tw_service_make)row);
    tw_stop_recording(recorder);
    tw_stop_service(service);
    assert_each_kept_its_slices(n_runs, n_slices);
}

TW_TEST(a_thread_that_exits_or_blocks_for_ever_keeps_its_events) {
    (void)tw_run_ok("tracewire record -o t.pftrace -- sh -c 'for n in 1 377 5000; do"
                    " sdk-workload threads $n return; sdk-workload threads $n kill; done; true'");
    const struct tw_reported report = tw_run_report("t.pftrace");
    ck_assert_uint_eq(tw_reported_count(report, "work"), 2 * 5378);
    ck_assert_uint_eq(tw_reported_count(report, "rare"), 2 * 5378);
    tw_assert_rows("SELECT thread, count(*) FROM " TW_NAMED_SLICES " WHERE dur >= 0 GROUP BY 1",
                   "blocks,10756\nexits,10756");
}

TW_TEST(a_child_that_exits_straight_after_fork_appears_under_its_own_pid) {
    (void)tw_run_ok("tracewire record -o t.pftrace -- sdk-workload forks 100");
    const struct tw_reported report = tw_run_report("t.pftrace");
    ck_assert_uint_eq(report.n_processes, 101);
    ck_assert_uint_eq(report.events, 2 * (100 + 100 + 100 * 20));
    tw_assert_rows("SELECT n, count(*) FROM (SELECT count(*) AS n FROM " TW_NAMED_SLICES
                   " WHERE dur >= 0 GROUP BY pid) GROUP BY n",
                   "20,100\n200,1");
}

TW_TEST(a_child_joins_a_session_that_starts_after_the_fork) {
    const struct tw_process daemon = tw_start_daemon("");
    const struct tw_process server = tw_spawn("exec sdk-workload fork-then-await 7");
    TW_WAIT_UNTIL(tw_has_printed(server, "forked"));
    const struct tw_process recorder = tw_start_recording("");
    TW_ASSERT_STATUS(tw_wait(server), 0);
    tw_stop_recording(recorder);
    tw_stop_daemon(daemon);

    const struct tw_reported report = tw_run_report("t.pftrace");
    ck_assert_uint_eq(report.events, 14);
    ck_assert_int_ne(report.processes[0].pid, server.pid);
}
