/* Two producers that are each pid 1 of a pid namespace, with a main thread and a worker. */
#include "tests/host/stage.h"

/* Returns their host pids. */
static const char *record_containers(int make, const char *scenario) {
    if (tw_run("unshare --user --pid --fork true").status != 0)
        tw_test_skip("user and pid namespaces");
    const struct tw_stage stage = tw_stage_open(make);
    const char *const pids = tw_run_ok("host-program %s 2", scenario);
    const struct tw_reported report = tw_stage_close(stage);
    ck_assert_uint_eq(report.n_processes, 2);
    const char *unread = pids;
    for (unsigned i = 0; i < 2; i++) {
        const struct tw_reported_process init =
            tw_reported_pid(report, (int)tw_take_number(&unread));
        ck_assert_str_eq(init.name, "host-program");
        ck_assert_uint_eq(init.n_threads, 2);
        const bool is_main_first = init.threads[0].tid == init.pid;
        const struct tw_reported_thread main = init.threads[!is_main_first];
        const struct tw_reported_thread worker = init.threads[is_main_first];
        ck_assert_int_eq(main.tid, init.pid);
        ck_assert_uint_eq(main.events, 40);
        ck_assert_str_eq(worker.name, "worker");
        ck_assert_uint_eq(worker.events, 2 * (10 + i));
    }
    return pids;
}

TW_TEST_ROWS(each_is_reported_once_under_its_host_pid, TW_N_SERVICE_MAKES) {
    const char *pids = record_containers(row, "start-containers");
    if (row != TW_OUR_SERVICE)
        return; /* Perfetto's does not tell a producer its host pid */
    const long first = tw_take_number(&pids), second = tw_take_number(&pids);
    tw_assert_rows("SELECT pid, tid = pid, t.name, count(*) FROM slice s JOIN thread_track k"
                   " ON k.id = s.track_id JOIN thread t USING (utid) JOIN process USING (upid)"
                   " GROUP BY utid ORDER BY min(ts)",
                   tw_text("%ld,1,host-program,20\n%ld,0,worker,10\n"
                           "%ld,1,host-program,20\n%ld,0,worker,11",
                           first, first, second, second));
}

TW_TEST_ROWS(so_is_each_that_a_traced_process_forked, TW_N_SERVICE_MAKES) {
    record_containers(row, "fork-containers");
}
