/* A running `record` whose daemon is killed. */
#include "tests/cli/rig.h"

static struct tw_process service;

static void restart(void) {
    tw_signal_and_wait(service, SIGKILL);
    service = tw_start_daemon("");
}

static int count_returns(struct tw_process cli) {
    int count = 0;
    for (const char *at = tw_read_file(cli.err_path, NULL); (at = strstr(at, "goes on")); at++)
        count++;
    return count;
}

static void expect_whole(struct tw_process cli, size_t n_events) {
    TW_ASSERT_STATUS(tw_wait(cli), 0);
    ck_assert_uint_eq(tw_count_events("trace"), n_events);
    tw_stop_emitters();
    tw_stop_daemon(service);
}

/* Runs the command that a failed recording advised, and counts the events that it gives. */
static size_t count_saved(const char *advice) {
    TW_ASSERT_CONTAINS(advice, "'tracewire sessions get ");
    const char *command = strstr(advice, "'tracewire sessions get ") + 1;
    TW_WAIT_UNTIL(tw_run("%.*s -o saved", (int)strcspn(command, "'"), command).status == 0);
    return tw_count_events("saved");
}

static const char *const outputs[] = {
    "-o trace", "-b 16mb -o trace", "-o - >trace", "-c rotating -o trace", "-s 1gb -o trace",
};

TW_TEST_ROWS(a_recording_outlives_three_kills_with_every_event, TW_COUNT(outputs)) {
    service = tw_start_daemon("");
    tw_write_file("rotating", TW_TRACK_EVENT_CONFIG "tracewire { rotation { size_kb: 256 } }");
    const struct tw_process cli = tw_start_recording(outputs[row]);
    for (int kills = 1; kills <= 3; kills++) {
        tw_start_emitter(30000);
        restart();
        TW_WAIT_UNTIL(count_returns(cli) == kills || tw_has_printed(cli, "sessions get"));
        ck_assert_msg(count_returns(cli) == kills, "%s", tw_read_file(cli.err_path, NULL));
    }
    tw_start_emitter(7);
    tw_await_producers(4);
    kill(cli.pid, SIGINT);
    expect_whole(cli, 90007);
}

TW_TEST(a_kill_while_stopping_loses_nothing) {
    service = tw_start_daemon("");
    const struct tw_process cli = tw_start_recording("-b 4mb -o trace");
    const struct tw_process emitter = tw_spawn("exec cli_emit 1000");
    TW_ASSERT_STATUS(tw_wait(emitter), 0);
    tw_await_producers(0);
    kill(service.pid, SIGSTOP);
    kill(cli.pid, SIGINT);
    restart();
    expect_whole(cli, 1000);
}

/* Lets the recording run for a moment. */
static bool has_crept_into_its_read(struct tw_process cli) {
    kill(cli.pid, SIGCONT);
    usleep(300);
    kill(cli.pid, SIGSTOP);
    return tw_has_received(cli, 100000) || access("trace", F_OK) == 0;
}

TW_TEST(a_kill_in_the_final_read_loses_and_repeats_nothing) {
    service = tw_start_daemon("");
    const struct tw_process cli = tw_start_recording("-b 32mb -o trace");
    tw_run_ok("cli_emit 600000");
    kill(cli.pid, SIGINT);
    TW_WAIT_UNTIL(has_crept_into_its_read(cli));
    restart();
    kill(cli.pid, SIGCONT);
    expect_whole(cli, 600000);
}

TW_TEST_ROWS(a_recording_that_should_have_ended_in_the_outage_ends_after_it, 2) {
    service = tw_start_daemon("");
    const uint64_t began_ms = tw_monotonic_ms();
    const struct tw_process cli = tw_start_recording(row ? "-t 1s -o trace" : "-o trace");
    tw_run_ok("cli_emit 100");
    tw_await_producers(0);
    tw_signal_and_wait(service, SIGKILL);
    if (row == 0)
        kill(cli.pid, SIGINT);
    TW_WAIT_UNTIL(row ? tw_monotonic_ms() > began_ms + 1100 : tw_has_printed(cli, "Ctrl-C again"));
    service = tw_start_daemon("");
    expect_whole(cli, 100);
}

TW_TEST(without_a_daemon_the_partial_file_and_the_catalog_hold_everything) {
    service = tw_start_daemon("");
    tw_run_ok("mkdir out && echo old >out/trace && echo older >out/trace.partial");
    const struct tw_process cli = tw_start_recording("--reconnect 100ms -o out/trace");
    tw_run_ok("cli_emit 100000");
    tw_await_producers(0);
    TW_WAIT_UNTIL(tw_has_received(cli, 200000));
    tw_signal_and_wait(service, SIGKILL);
    const struct tw_outcome outcome = TW_ASSERT_STATUS(tw_wait(cli), 1);
    TW_ASSERT_CONTAINS(outcome.err, "lost the connection");
    TW_ASSERT_CONTAINS(outcome.err, "kept in out/trace.partial-2");
    ck_assert_str_eq(tw_run_ok("cd out; cat trace trace.partial; ls -A | wc -l"),
                     "old\nolder\n3\n");
    ck_assert_uint_gt(tw_count_events("out/trace.partial-2"), 5000);

    service = tw_start_daemon("");
    ck_assert_uint_ge(tw_count_events("out/trace.partial-2") + count_saved(outcome.err), 100000);
    tw_stop_daemon(service);
}

static bool is_giving_up(struct tw_process cli) {
    kill(cli.pid, SIGINT);
    return tw_has_printed(cli, "stopped waiting");
}

TW_TEST(a_second_interrupt_gives_up_and_the_ring_is_in_the_catalog) {
    service = tw_start_daemon("");
    const struct tw_process cli = tw_start_recording("-b 1mb --reconnect 1h -o trace");
    tw_run_ok("cli_emit 100");
    tw_await_producers(0);
    tw_run_ok("tracewire sessions show 1");
    tw_signal_and_wait(service, SIGKILL);
    TW_WAIT_UNTIL(is_giving_up(cli));
    const char *advice = TW_ASSERT_STATUS(tw_wait(cli), 1).err;
    TW_ASSERT_CONTAINS(advice, "is in session 1;");
    service = tw_start_daemon("");
    ck_assert_uint_eq(count_saved(advice), 100);
    tw_stop_daemon(service);
}

TW_TEST(a_pipe_that_has_had_nothing_gets_the_whole_trace) {
    service = tw_start_daemon("");
    tw_run_ok("mkfifo pipe");
    const struct tw_process reader = tw_spawn("exec cat pipe >trace");
    const struct tw_process cli = tw_start_recording("-b 1mb -o pipe");
    tw_run_ok("cli_emit 100");
    tw_await_producers(0);
    restart();
    kill(cli.pid, SIGINT);
    tw_wait(reader);
    expect_whole(cli, 100);
}

static size_t count_before_tear(void) {
    json_auto_t *report = tw_run_json("tracewire report --json trace || true");
    return (size_t)json_integer_value(json_object_get(report, "events"));
}

/* Whether the daemon had noted all that it sent depends on the moment. */
TW_TEST(a_pipe_in_mid_read_is_completed_or_the_rest_is_in_the_catalog) {
    service = tw_start_daemon("");
    tw_run_ok("mkfifo pipe");
    const struct tw_process reader =
        tw_spawn("{ dd bs=1 count=1; until [ -e go ]; do sleep 0.01; done; cat; } <pipe >trace");
    const struct tw_process cli = tw_start_recording("-b 32mb -o pipe");
    tw_run_ok("cli_emit 300000");
    kill(cli.pid, SIGINT);
    TW_WAIT_UNTIL(tw_has_printed(reader, "records out"));
    restart();
    tw_write_file("go", "");
    const struct tw_outcome outcome = tw_wait(cli);
    tw_wait(reader);
    if (outcome.status == 0)
        ck_assert_uint_eq(tw_count_events("trace"), 300000);
    else
        ck_assert_uint_ge(count_before_tear() + count_saved(outcome.err), 300000);
    tw_stop_daemon(service);
}

TW_TEST_ROWS(nobody_waits_for_a_daemon_that_was_stopped_or_for_traced, 2) {
    service = row ? tw_start_traced() : tw_start_daemon("");
    const struct tw_process cli = tw_start_recording("-o trace");
    tw_signal_and_wait(service, row ? SIGKILL : SIGTERM);
    ck_assert_ptr_null(strstr(TW_ASSERT_STATUS(tw_wait(cli), 1).err, "to return"));
}
