/* `record` over a link that fails. */
#include "tests/links/rig.h"
#include "tests/support/report.h"

enum {
    N_FAULTS = 10,
    N_EVENTS = 200000,
    BYTES_PER_FAULT = 250000,
};

static struct tw_process start_recording(struct tw_far_daemon far, const char *arguments) {
    tw_write_file("in-memory", "buffers { size_kb: 16384 } write_into_file: true "
                               "data_sources { config { name: 'track_event' } } "
                               "tracewire { storage: MEMORY }");
    const struct tw_process cli = tw_spawn("exec %s %s", far.cli, arguments);
    TW_WAIT_UNTIL(tw_has_printed(cli, "Recording to") || tw_has_printed(cli, "tracewire:"));
    TW_ASSERT_CONTAINS(tw_read_file(cli.err_path, NULL), "Recording to");
    return cli;
}

static const char *finish(struct tw_process cli) {
    const struct tw_outcome outcome = tw_signal_and_wait(cli, SIGINT);
    ck_assert_msg(outcome.status == 0, "%s", outcome.err);
    return outcome.err;
}

static void take_down(struct tw_far_daemon far, struct tw_process cli) {
    far.proxy->is_down = true;
    TW_WAIT_UNTIL(tw_has_printed(cli, "lost the connection"));
}

static const struct {
    const char *arguments;
    enum tw_link_kind kind;
    bool freezes;
} ways[] = {
    {"--link-timeout 1s record --strict -o trace", TW_OVER_TLS, true},
    {"record --strict -b 16mb -o trace", TW_OVER_TLS, false},
    {"record -c in-memory --strict -o trace", TW_OVER_SOCKET, false},
    {"record --strict -c rotating -o trace", TW_OVER_SOCKET, false},
};

TW_TEST_ROWS(a_recording_through_ten_faults_has_every_event_once, TW_COUNT(ways)) {
    const struct tw_far_daemon far = tw_start_far_daemon(ways[row].kind);
    tw_write_file("rotating", "buffers { size_kb: 16384 } tracewire { rotation { size_kb: 512 } }"
                              "data_sources { config { name: 'track_event' } }");
    const struct tw_process cli = start_recording(far, ways[row].arguments);
    far.proxy->n_freezes = ways[row].freezes ? tw_test_repetitions(5) : 0;
    tw_proxy_plan_faults(far.proxy, N_FAULTS, BYTES_PER_FAULT);
    tw_emit(N_EVENTS);
    ck_assert_uint_ge(tw_count_returns(finish(cli)), N_FAULTS);
    ck_assert_uint_eq(tw_count_events("trace"), N_EVENTS);
    ck_assert_uint_eq(tw_count_sessions(), 0);
    tw_stop_daemon(far.process);
}

TW_TEST(a_pipe_gets_what_was_written_during_an_outage_once) {
    const struct tw_far_daemon far = tw_start_far_daemon(TW_OVER_SOCKET);
    tw_run_ok("mkfifo pipe");
    const struct tw_process reader = tw_spawn("exec cat pipe >trace");
    const struct tw_process cli = start_recording(far, "record -o pipe");
    tw_proxy_plan_faults(far.proxy, N_FAULTS, BYTES_PER_FAULT);
    take_down(far, cli);
    tw_emit(N_EVENTS);
    far.proxy->is_down = false;
    finish(cli);
    tw_wait(reader);
    ck_assert_uint_eq(far.proxy->n_happened, N_FAULTS);
    ck_assert_uint_eq(tw_count_events("trace"), N_EVENTS);
    tw_stop_daemon(far.process);
}

TW_TEST(a_daemon_may_die_while_the_link_is_down) {
    const struct tw_far_daemon far = tw_start_far_daemon(TW_OVER_SOCKET);
    const struct tw_process cli = start_recording(far, "record -o trace");
    tw_emit(N_EVENTS / 4);
    take_down(far, cli);
    tw_emit(N_EVENTS / 4);
    tw_signal_and_wait(far.process, SIGKILL);
    const struct tw_process daemon = tw_start_daemon("");
    far.proxy->is_down = false;
    TW_WAIT_UNTIL(tw_has_printed(cli, "goes on") || tw_has_printed(cli, "sessions get"));
    tw_proxy_plan_faults(far.proxy, 2, BYTES_PER_FAULT);
    tw_emit(N_EVENTS / 2);
    finish(cli);
    ck_assert_uint_eq(tw_count_events("trace"), N_EVENTS);
    tw_stop_daemon(daemon);
}

TW_TEST(a_triggered_snapshot_goes_on_through_faults) {
    const struct tw_far_daemon far = tw_start_far_daemon(TW_OVER_SOCKET);
    tw_write_file("config", "buffers { size_kb: 16384 } "
                            "data_sources { config { name: 'track_event' } } "
                            "trigger_config { trigger_mode: CLONE_SNAPSHOT "
                            "  trigger_timeout_ms: 600000 triggers { name: 'now' } }");
    const struct tw_process cli = start_recording(far, "record -c config -o trace");
    tw_emit(N_EVENTS);
    tw_proxy_plan_faults(far.proxy, N_FAULTS, BYTES_PER_FAULT);
    tw_run_ok("tracewire trigger now");
    TW_WAIT_UNTIL(tw_has_printed(cli, "the trigger 'now'"));
    ck_assert_uint_eq(tw_count_returns(finish(cli)), N_FAULTS);
    ck_assert_uint_eq(tw_count_events("trace.0"), N_EVENTS);
    ck_assert_uint_eq(tw_count_sessions(), 0);
    tw_stop_daemon(far.process);
}

static const char *const storages[] = {"", "-c in-memory"};

TW_TEST_ROWS(what_never_arrived_is_stored_when_the_grace_is_over, TW_COUNT(storages)) {
    const struct tw_far_daemon far = tw_start_far_daemon(TW_OVER_SOCKET);
    const struct tw_process cli = start_recording(
        far, tw_text("--link-timeout 5m record %s --reconnect 50ms -o trace", storages[row]));
    far.proxy->is_stalled = true;
    tw_emit(N_EVENTS);
    far.proxy->is_down = true;
    const char *err = TW_ASSERT_STATUS(tw_wait(cli), 1).err;
    TW_ASSERT_CONTAINS(err, "gave up after 50");
    TW_ASSERT_CONTAINS(err, tw_text("'%s sessions get key:", far.cli));
    const char *advice = strstr(err, far.cli);
    TW_WAIT_UNTIL(tw_count_sessions() == 0);
    far.proxy->is_stalled = far.proxy->is_down = false;
    tw_run_ok("%.*s -o saved", (int)strcspn(advice, "'"), advice);
    ck_assert_uint_eq(tw_count_events("saved"), N_EVENTS);
    TW_ASSERT_CONTAINS(tw_stop_daemon(far.process), "did not reconnect");
}

/* The daemon may keep 6 MiB for the link and 4 MiB in the buffer, so it has to slow the producer,
 * which counts what it drops. */
TW_TEST(a_stalled_link_slows_the_producer_and_every_loss_is_counted) {
    const struct tw_far_daemon far = tw_start_far_daemon(TW_OVER_SOCKET);
    tw_write_file("config", TW_TRACK_EVENT_CONFIG "write_into_file: true");
    const struct tw_process cli =
        start_recording(far, "--link-timeout 5m record -c config -o trace");
    far.proxy->is_stalled = true;
    const struct tw_process emitter = tw_spawn("TRACEWIRE_SHM_SIZE=1mb exec cli_emit 1000000 stay");
    TW_WAIT_UNTIL(tw_has_printed(emitter, "emitted"));
    far.proxy->is_stalled = false;
    finish(cli);
    const struct tw_reported report = tw_run_report("trace");
    ck_assert_uint_gt(report.lost_events, 0);
    ck_assert_uint_eq(report.lost_events, tw_reported_loss(report, "shared_memory_full"));
    ck_assert_uint_eq(report.events + report.lost_events, 1000000);
    ck_assert_uint_lt(far.proxy->bytes_passed, 11 * TW_MIB);
    tw_signal_and_wait(emitter, SIGTERM);
    tw_stop_daemon(far.process);
}

TW_TEST(an_output_that_fails_leaves_no_session_waiting) {
    const struct tw_far_daemon far = tw_start_far_daemon(TW_OVER_SOCKET);
    TW_ASSERT_SAYS(tw_text("%s record -o /dev/full", far.cli), 1, "No space left");
    ck_assert_uint_eq(tw_count_sessions(), 0);
    tw_run_ok("tracewire start ring -b 1mb");
    TW_ASSERT_SAYS(tw_text("%s snapshot ring -o /dev/full", far.cli), 1, "No space left");
    ck_assert_uint_eq(tw_count_sessions(), 1);
    tw_stop_daemon(far.process);
}

TW_TEST(a_damaged_stream_says_where_the_rest_will_be) {
    const struct tw_far_daemon far = tw_start_far_daemon(TW_OVER_SOCKET);
    const struct tw_process cli = start_recording(far, "record -b 16mb -o trace");
    tw_emit(N_EVENTS / 2);
    far.proxy->flips = true;
    tw_proxy_plan_faults(far.proxy, 1, 50000);
    const char *err = TW_ASSERT_STATUS(tw_signal_and_wait(cli, SIGINT), 1).err;
    TW_ASSERT_CONTAINS(err, "arrived damaged");
    TW_ASSERT_CONTAINS(err, tw_text("'%s sessions get key:", far.cli));
    tw_stop_daemon(far.process);
}

TW_TEST(a_command_cannot_be_recorded_remotely) {
    TW_ASSERT_SAYS("tracewire --remote /nowhere record -o trace -- true", 2, "on its own machine");
}
