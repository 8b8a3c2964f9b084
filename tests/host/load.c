/* Hosts with many threads, and a service that does not keep up with them. */
#include <signal.h>

#include "common/base/util.h"
#include "tests/host/stage.h"

TW_TEST_ROWS(a_stopped_service_blocks_nobody_and_the_loss_is_counted, TW_N_SERVICE_MAKES) {
    const struct tw_stage stage = tw_stage_open(row);
    const char *out = tw_run_ok("TRACEWIRE_SHM_SIZE=1mb host-program stall %d", stage.service.pid);
    tw_assert_flat(tw_take_number(&out));
    const uint64_t n_flooded = (uint64_t)tw_take_number(&out);
    const struct tw_reported report = tw_stage_close(stage);
    ck_assert_uint_eq(report.events + report.lost_events, 2 * (n_flooded + 300));
    ck_assert_uint_gt(report.lost_events, 1000000);
    ck_assert_uint_eq(tw_reported_count(report, "resumed"), 300);
    tw_assert_rows("SELECT name, count(*), max(depth) FROM slice WHERE dur >= 0 GROUP BY 1",
                   tw_text("flood,%llu,0\nresumed,300,0",
                           (unsigned long long)tw_reported_count(report, "flood")));
}

/* Writer ids wrap at 32,767, which Perfetto's service cannot follow. Its statistics of fewer
 * writers already pass the frame limit. */
TW_TEST_ROWS(short_lived_threads_each_keep_their_events, TW_N_SERVICE_MAKES) {
    const unsigned n_threads = row == TW_OUR_SERVICE ? TW_MAX(tw_test_repetitions(100000), 33000U)
                                                     : tw_test_repetitions(30000);
    const struct tw_stage stage = tw_stage_open(row);
    (void)tw_run_ok("TRACEWIRE_SHM_SIZE=1mb host-program churn-threads %u", n_threads);
    const struct tw_reported report = tw_stage_close(stage);
    ck_assert_uint_eq(report.events, 2 * (n_threads + 1));
    ck_assert_uint_eq(report.lost_events, 0);
    if (n_threads > 10000)
        return; /* Perfetto's reader would take minutes */
    tw_assert_rows("SELECT name, count(*), max(depth) FROM slice WHERE dur >= 0 GROUP BY 1",
                   tw_text("brief,%u,0\nthroughout,1,0", n_threads));
}

TW_TEST_ROWS(sessions_start_and_stop_under_sixteen_writers, TW_N_SERVICE_MAKES) {
    const int n_sessions = (int)tw_test_repetitions(50);
    const struct tw_process service = tw_start_service((enum tw_service_make)row);
    const struct tw_process host = tw_spawn("exec host-program sessions %d", n_sessions + 1);
    struct tw_reported report = {0};
    for (int session = 1; session <= n_sessions; session++) {
        const struct tw_process recorder = tw_spawn("exec tracewire record -b 64mb -o t.pftrace");
        TW_WAIT_UNTIL(tw_has_printed(host, tw_text("%d\n", session)));
        tw_stop_recording(recorder);
        TW_WAIT_UNTIL(tw_has_printed(host, tw_text("-%d\n", session)));
        report = tw_assert_sound();
        ck_assert_uint_eq(tw_reported_pid(report, host.pid).n_threads, 16);
        ck_assert_uint_eq(report.lost_events, 0);
    }
    tw_assert_rows("SELECT count(DISTINCT track_id), sum(name = 'step') FROM slice",
                   tw_text("16,%llu", (unsigned long long)tw_reported_count(report, "step")));

    /* The last session ends with its service, under the writers' feet. */
    const struct tw_process recorder = tw_spawn("exec tracewire record -b 64mb -o last.pftrace");
    TW_WAIT_UNTIL(tw_has_printed(host, tw_text("%d\n", n_sessions + 1)));
    tw_stop_service(service);
    TW_ASSERT_STATUS(tw_wait(host), 0);
    tw_signal_and_wait(recorder, SIGKILL);
}
