/* Hosts that fork, exec and daemonise. */
#include <signal.h>

#include "common/wire/reader.h"
#include "common/wire/trace_fields.h"
#include "tests/host/stage.h"

TW_TEST_ROWS(a_hundred_forks_under_load_leave_parent_and_children_whole, TW_N_SERVICE_MAKES) {
    const struct tw_stage stage = tw_stage_open(row);
    const char *pids = tw_run_ok("host-program fork-under-load 100");
    const struct tw_reported report = tw_stage_close(stage);
    ck_assert_uint_eq(report.n_processes, 101);
    for (int i = 0; i < 100; i++)
        ck_assert_uint_eq(tw_reported_pid(report, (int)tw_take_number(&pids)).events, 40);
    ck_assert_uint_eq(report.events, 100 * (1 + 2 * 200 + 40));
    tw_assert_rows("SELECT name, count(*), count(DISTINCT pid) FROM " TW_NAMED_SLICES
                   " WHERE dur >= 0 GROUP BY 1",
                   "child,2000,100\nforking,100,1\nparent,20000,1");
}

/* The fourth descriptor is the listing's own. */
TW_TEST_ROWS(exec_leaks_no_descriptor_and_loses_no_event, TW_N_SERVICE_MAKES) {
    const struct tw_stage stage = tw_stage_open(row);
    ck_assert_str_eq(tw_run_ok("host-program exec"), "0, 1, 2, 3\n0, 1, 2, 3\n0, 1, 2, 3\n");
    const struct tw_reported report = tw_stage_close(stage);
    ck_assert_uint_eq(report.n_processes, 2);
    ck_assert_uint_eq(report.events, 2 * (5 + 20));
}

static uint64_t trusted_uid_of(int pid) {
    size_t size;
    const char *trace = tw_read_file("t.pftrace", &size);
    struct tw_wire_reader packets = tw_wire_reader_of(tw_span_of(trace, size));
    for (struct tw_wire_field packet; tw_wire_next(&packets, &packet);)
        if (tw_wire_find(packet.bytes, TW_PACKET_TRUSTED_PID).value == (uint64_t)pid)
            return tw_wire_find(packet.bytes, TW_PACKET_TRUSTED_UID).value;
    return 0;
}

TW_TEST_ROWS(a_zygotes_children_appear_under_their_own_uid_and_name, TW_N_SERVICE_MAKES) {
    if (geteuid() != 0)
        tw_test_skip("root");
    const struct tw_stage stage = tw_stage_open(row);
    (void)tw_run_ok("chmod go+x . .. && chmod go+w producer.sock");
    const char *pids = tw_run_ok("host-program zygote 3");
    const struct tw_reported report = tw_stage_close(stage);
    for (unsigned uid = 10000; uid < 10003; uid++) {
        const struct tw_reported_process app = tw_reported_pid(report, (int)tw_take_number(&pids));
        ck_assert_uint_eq(app.events, 40);
        ck_assert_str_eq(app.name, tw_text("app%u", uid));
        ck_assert_uint_eq(trusted_uid_of(app.pid), uid);
    }
    tw_assert_rows("SELECT process, thread, count(*) FROM " TW_NAMED_SLICES " GROUP BY 1, 2",
                   "app10000,app10000,20\napp10001,app10001,20\napp10002,app10002,20\n"
                   "host-program,host-program,3");
}

/* The program itself checks that its files were not read, written or closed. */
TW_TEST_ROWS(a_daemon_keeps_its_descriptors_and_its_session_resumes, TW_N_SERVICE_MAKES) {
    const struct tw_stage stage = tw_stage_open(row);
    const char *naps_of_10_ms = tw_run_ok("host-program daemonise");
    for (int i = 0; i < 3; i++)
        ck_assert_int_lt(tw_take_number(&naps_of_10_ms), 100);
    ck_assert_str_eq(tw_read_file("own", NULL), "mine");
    const struct tw_reported report = tw_stage_close(stage);
    ck_assert_uint_eq(report.n_processes, 2);
    ck_assert_uint_eq(report.events, 2 * (20 + 20 + 60));
    tw_assert_rows("SELECT group_concat(DISTINCT name), count(*) FROM " TW_NAMED_SLICES
                   " WHERE dur >= 0 GROUP BY track_id ORDER BY 2",
                   "starting,20\n\"detached,resumed\",80");
}

TW_TEST_ROWS(a_host_that_closes_descriptors_while_idle_hears_of_a_session, TW_N_SERVICE_MAKES) {
    struct tw_stage stage = {.make = (enum tw_service_make)row};
    stage.service = tw_start_service(stage.make);
    const struct tw_process host = tw_spawn("exec host-program close-descriptors");
    TW_WAIT_UNTIL(tw_has_printed(host, "0\n"));
    stage.recorder = tw_start_recording("");
    TW_WAIT_UNTIL(tw_has_printed(host, "1\n"));
    tw_signal_and_wait(host, SIGKILL);
    ck_assert_uint_eq(tw_stage_close(stage).events, 2 * 20);
}

TW_TEST(only_the_session_that_closed_descriptors_interrupted_is_told) {
    const struct tw_stage stage = tw_stage_open(TW_OUR_SERVICE);
    const struct tw_process host = tw_spawn("exec host-program close-descriptors");
    TW_WAIT_UNTIL(tw_has_printed(host, "1\n"));
    TW_ASSERT_CONTAINS(tw_signal_and_wait(stage.recorder, SIGINT).err, "may be missing");
    ck_assert_uint_eq(tw_assert_sound().events, 2 * 20);

    const struct tw_outcome later = tw_run("tracewire record -t 100ms -o later.pftrace");
    TW_ASSERT_STATUS(later, 0);
    ck_assert_ptr_null(strstr(later.err, "may be missing"));
    tw_signal_and_wait(host, SIGKILL);
    tw_stop_service(stage.service);
}
