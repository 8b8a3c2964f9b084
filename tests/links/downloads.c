/* `snapshot`, `stop -o` and `sessions get` over a link that fails. */
#include <sys/stat.h>

#include "tests/links/rig.h"
#include "tests/tls/rig.h"

enum {
    N_FAULTS = 10,
    EVENTS_IN_20_MB = 1300000,
    FEW_EVENTS = 100000,
};

static size_t size_of(const char *path) {
    struct stat status;
    ck_assert_int_eq(stat(path, &status), 0);
    return (size_t)status.st_size;
}

static void run_through_faults(struct tw_far_daemon far, const char *command, size_t n_bytes) {
    const unsigned before = far.proxy->n_happened;
    const bool freezes = far.proxy->n_freezes > before;
    tw_proxy_plan_faults(far.proxy, N_FAULTS, n_bytes / (N_FAULTS + 2));
    const struct tw_outcome outcome =
        tw_run("%s %s %s", far.cli, freezes ? "--link-timeout 1s" : "", command);
    ck_assert_msg(outcome.status == 0, "%s", outcome.err);
    ck_assert_uint_eq(far.proxy->n_happened, before + N_FAULTS);
    ck_assert_uint_ge(tw_count_returns(outcome.err), N_FAULTS);
}

TW_TEST(a_download_through_ten_cuts_and_freezes_is_byte_identical) {
    const struct tw_far_daemon far = tw_start_far_daemon(TW_OVER_TLS);
    const size_t n_events = EVENTS_IN_20_MB * (size_t)tw_test_repetitions(10);
    const size_t n_bytes = 20000000 * (size_t)tw_test_repetitions(10);
    tw_run_ok("%s start big -b %zumb", far.cli, 2 * n_bytes / TW_MIB);
    tw_emit(n_events);
    run_through_faults(far, "stop big -o stopped", n_bytes);
    ck_assert_uint_ge(size_of("stopped"), n_bytes);
    ck_assert_uint_eq(tw_count_events("stopped"), n_events);

    far.proxy->n_freezes = far.proxy->n_happened + tw_test_repetitions(5);
    far.proxy->bytes_passed = 0;
    run_through_faults(far, "sessions get big -o - >got", n_bytes);
    tw_run_ok("cmp got stopped && cmp got \"$(find \"$TRACEWIRE_STATE_DIR\" -name '*.pftrace')\"");
    ck_assert_uint_lt(far.proxy->bytes_passed, size_of("got") * 5 / 4); /* it never began again */
    far.proxy->is_down = true; /* or the daemon would wait for its frozen readers */
    tw_stop_daemon(far.process);
}

TW_TEST(a_snapshot_through_ten_faults_has_every_event_once) {
    const struct tw_far_daemon far = tw_start_far_daemon(TW_OVER_TLS);
    tw_run_ok("%s start ring -b 32mb", far.cli);
    tw_emit(2 * FEW_EVENTS);
    far.proxy->n_freezes = tw_test_repetitions(5);
    run_through_faults(far, "snapshot ring -o trace", 2 * TW_MIB);
    ck_assert_uint_eq(tw_count_events("trace"), 2 * FEW_EVENTS);
    ck_assert_uint_eq(tw_count_sessions(), 1); /* the clone does not wait on */
    tw_stop_daemon(far.process);
}

TW_TEST(the_parts_of_a_rotation_are_joined_across_faults) {
    const struct tw_far_daemon far = tw_start_far_daemon(TW_OVER_SOCKET);
    tw_write_file("config", TW_TRACK_EVENT_CONFIG "tracewire { rotation { size_kb: 256 } }");
    tw_run_ok("tracewire start parts -c config");
    for (int i = 0; i < 4; i++)
        tw_emit(FEW_EVENTS / 2);
    tw_run_ok("tracewire stop parts -o local");
    run_through_faults(far, "sessions get parts -o got", size_of("local"));
    tw_run_ok("cmp got local");
    tw_stop_daemon(far.process);
}

TW_TEST(a_stop_whose_answer_is_lost_still_gives_the_trace) {
    const struct tw_far_daemon far = tw_start_far_daemon(TW_OVER_SOCKET);
    tw_write_file("config", TW_TRACK_EVENT_CONFIG "flush_timeout_ms: 1 "
                                                  "data_source_stop_timeout_ms: 60000");
    tw_run_ok("tracewire start ring -c config");
    const struct tw_process emitter = tw_start_emitter(1000);
    kill(emitter.pid, SIGSTOP); /* which holds the stop up */
    const struct tw_process cli = tw_spawn("exec %s stop ring -o trace", far.cli);
    TW_WAIT_UNTIL(strstr(tw_run_ok("tracewire sessions --json"), "\"stopping\""));
    far.proxy->is_down = true;
    TW_WAIT_UNTIL(tw_has_printed(cli, "lost the connection"));
    kill(emitter.pid, SIGCONT);
    TW_WAIT_UNTIL(tw_count_sessions() == 0);
    far.proxy->is_down = false;
    TW_ASSERT_STATUS(tw_wait(cli), 0);
    ck_assert_uint_eq(tw_count_events("trace"), 1000);
    tw_stop_emitters();
    tw_stop_daemon(far.process);
}

TW_TEST(one_wrong_bit_fails_the_command_and_leaves_no_file) {
    const struct tw_far_daemon far = tw_start_far_daemon(TW_OVER_SOCKET);
    tw_run_ok("tracewire start ring -b 8mb");
    tw_emit(FEW_EVENTS);
    far.proxy->flips = true;
    tw_proxy_plan_faults(far.proxy, 1, 50000);
    TW_ASSERT_SAYS(tw_text("%s snapshot ring -o trace", far.cli), 1, "arrived damaged");
    tw_proxy_plan_faults(far.proxy, 1, 50000);
    TW_ASSERT_SAYS(tw_text("%s stop ring -o trace", far.cli), 1, "does not match its checksum");
    ck_assert_int_ne(access("trace", F_OK), 0);
    tw_stop_daemon(far.process);
}

TW_TEST(a_download_gives_up_when_it_is_told_not_to_wait) {
    const struct tw_far_daemon far = tw_start_far_daemon(TW_OVER_SOCKET);
    tw_run_ok("tracewire start ring -b 8mb");
    tw_emit(FEW_EVENTS);
    tw_proxy_plan_faults(far.proxy, 1, 50000);
    TW_ASSERT_SAYS(tw_text("%s stop ring -o trace --reconnect 0", far.cli), 1,
                   tw_text("'%s sessions get 1'", far.cli));
    ck_assert_int_ne(access("trace", F_OK), 0);
    tw_stop_daemon(far.process);
}

/* No piece of a trace fits between two of these cuts. */
TW_TEST(links_that_come_up_and_bring_nothing_are_one_outage) {
    const struct tw_far_daemon far = tw_start_far_daemon(TW_OVER_SOCKET);
    tw_run_ok("tracewire start ring -b 8mb");
    tw_emit(FEW_EVENTS);
    tw_proxy_plan_faults(far.proxy, UINT16_MAX, 20000);
    TW_ASSERT_SAYS(tw_text("%s stop ring -o trace --reconnect 300ms", far.cli), 1,
                   "gave up after 300");
    tw_stop_daemon(far.process);
}

TW_TEST(a_download_waits_while_its_frozen_connection_uses_up_the_quota) {
    const struct tw_remote_daemon daemon = tw_start_remote_daemon("--max-user-connections 1");
    struct tw_proxy *proxy = tw_proxy_to_port(daemon.port);
    tw_run_ok("tracewire --remote %s start ring -b 8mb", proxy->address);
    tw_emit(FEW_EVENTS);
    tw_run_ok("tracewire stop ring -o local");
    proxy->n_freezes = 1;
    tw_proxy_plan_faults(proxy, 1, 500000);
    const struct tw_process cli =
        tw_spawn("exec tracewire --remote %s --link-timeout 1500ms sessions get ring -o got",
                 proxy->address);
    TW_WAIT_UNTIL(strstr(tw_run_ok("tracewire sessions audit"), "--max-user-connections"));
    proxy->n_freezes = 0; /* which makes it a cut */
    TW_ASSERT_STATUS(tw_wait(cli), 0);
    tw_run_ok("cmp got local");
    tw_stop_daemon(daemon.process);
}

/* The daemon takes a caller behind ssh or a forwarder for a local one. */
TW_TEST(a_slow_stop_is_not_taken_for_a_dead_link) {
    const struct tw_far_daemon far = tw_start_far_daemon(TW_OVER_SOCKET);
    tw_write_file("config", TW_TRACK_EVENT_CONFIG "flush_timeout_ms: 1 "
                                                  "data_source_stop_timeout_ms: 60000");
    tw_run_ok("tracewire start ring -c config");
    const struct tw_process emitter = tw_start_emitter(1000);
    kill(emitter.pid, SIGSTOP); /* which holds the stop up */
    const struct tw_process cli =
        tw_spawn("exec %s --link-timeout 3s stop ring --reconnect 0", far.cli);
    TW_WAIT_UNTIL(strstr(tw_run_ok("tracewire sessions --json"), "\"stopping\""));
    const size_t before = far.proxy->bytes_passed;
    TW_WAIT_UNTIL(far.proxy->bytes_passed > before || tw_has_printed(cli, "silent"));
    kill(emitter.pid, SIGCONT);
    TW_ASSERT_STATUS(tw_wait(cli), 0);
    tw_stop_emitters();
    tw_stop_daemon(far.process);
}
