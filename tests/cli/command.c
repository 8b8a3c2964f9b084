/* tracewire record -- COMMAND. */
#include "tests/cli/rig.h"

static const struct {
    const char *then;
    int status;
} endings[] = {{"true", 0}, {"exit 3", 3}, {"kill -KILL $$", 137}, {"kill -PIPE $$", 141}};

TW_TEST_ROWS(the_trace_is_written_however_the_command_ends, TW_COUNT(endings)) {
    const struct tw_outcome outcome =
        tw_run("tracewire record -o trace -- sh -c 'cli_emit 100; %s'", endings[row].then);
    TW_ASSERT_STATUS(outcome, endings[row].status);
    ck_assert_uint_eq(tw_count_events("trace"), 100);
    TW_ASSERT_CONTAINS(outcome.err, "from 1 producer in ");
    TW_ASSERT_CONTAINS(outcome.err, "nothing lost");
}

static const int forwarded[] = {SIGINT, SIGTERM, SIGHUP, SIGUSR1};

TW_TEST_ROWS(a_signal_goes_to_the_command, TW_COUNT(forwarded)) {
    const struct tw_process cli = tw_spawn("exec tracewire record -o trace -- cli_emit 100 stay");
    TW_WAIT_UNTIL(tw_has_printed(cli, "emitted"));
    TW_ASSERT_STATUS(tw_signal_and_wait(cli, forwarded[row]), 128 + forwarded[row]);
    ck_assert_uint_eq(tw_count_events("trace"), 100);
}

TW_TEST(the_command_gets_our_streams_and_nothing_else) {
    tw_write_file("show", "cat; echo error >&2; ls /proc/self/fd; ulimit -n\n"
                          "grep -E '^Sig(Blk|Ign)' /proc/self/status\n");
    const char *alone = tw_run_ok("ulimit -Sn 200; echo input | sh show");
    const struct tw_outcome outcome = tw_run(
        "ulimit -Sn 200; echo input | tracewire record -o trace -- sh -c 'cli_emit 1; . ./show'");
    TW_ASSERT_STATUS(outcome, 0);
    ck_assert_str_eq(outcome.out, alone);
    ck_assert_ptr_eq(strstr(outcome.err, "error\nWrote trace"), outcome.err);
}

TW_TEST(closed_standard_streams_do_not_end_up_in_the_trace) {
    tw_run_ok("tracewire record -o trace -- cli_emit 5 <&- >&- 2>&-");
    ck_assert_uint_eq(tw_count_events("trace"), 5);
}

TW_TEST(a_descendant_in_another_folder_is_recorded_and_a_daemon_is_not_involved) {
    const struct tw_process daemon = tw_start_daemon("");
    const struct tw_process outside = tw_start_recording("-o outside");
    tw_run_ok("tracewire record -o inside -- sh -c 'cd / && cli_emit 7'");
    tw_run_ok("cli_emit 3");
    TW_ASSERT_STATUS(tw_signal_and_wait(outside, SIGINT), 0);
    ck_assert_uint_eq(tw_count_events("inside"), 7);
    ck_assert_uint_eq(tw_count_events("outside"), 3);
    tw_stop_daemon(daemon);
}

TW_TEST(a_command_that_cannot_run_has_the_status_that_a_shell_gives) {
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_run("tracewire record -o trace -- ./absent"), 127).err,
                       "cannot run './absent'");
    tw_write_file("text", "");
    TW_ASSERT_STATUS(tw_run("tracewire record -o trace -- ./text"), 126);
    ck_assert_int_ne(access("trace", F_OK), 0);
}

TW_TEST(a_command_with_no_events_fails_unless_it_failed_itself) {
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_run("tracewire record -o a -- true"), 1).err, "tw_init");
    TW_ASSERT_STATUS(tw_run("tracewire record -o b -- sh -c 'exit 9'"), 9);
    ck_assert_uint_eq(tw_count_events("a") + tw_count_events("b"), 0);
}

TW_TEST(a_misspelt_source_is_matched_though_its_producer_is_gone) {
    tw_write_file("config", "buffers{size_kb:64} data_sources{config{name:'track_events'}}");
    const struct tw_outcome outcome = tw_run("tracewire record -c config -o trace -- cli_emit 0");
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(outcome, 1).err, "did you mean 'track_event'?");
}

TW_TEST(when_the_time_is_up_the_file_is_written_and_the_command_runs_on) {
    const struct tw_outcome outcome = tw_run("tracewire record -t 10ms -o trace -- sh -c 'until [ "
                                             "-s trace ]; do sleep 0.01; done; exit 4'");
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(outcome, 4).err, "waiting for the command");
}

TW_TEST(a_small_ring_reports_its_loss_and_the_remedy) {
    const struct tw_outcome outcome =
        tw_run("tracewire record -b 64kb -o trace -- cli_emit 100000");
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(outcome, 0).err, "overwrote");
    TW_ASSERT_CONTAINS(outcome.err, "larger buffer (-b");
    const size_t n_kept = tw_count_events("trace");
    ck_assert(n_kept > 1000 && n_kept < 20000);
}

TW_TEST(flags_override_a_config) {
    tw_write_file("config", "buffers { size_kb: 16 name: 'kept-name' } duration_ms: 1\n"
                            "data_sources { config { name: 'track_event' } }");
    const struct tw_outcome outcome = tw_run(
        "tracewire record -c config -b 8mb -t 1h sched/sched_switch -o trace -- cli_emit 50000");
    TW_ASSERT_STATUS(outcome, 0);
    ck_assert_uint_eq(tw_count_events("trace"), 50000);
    tw_run_ok("grep -q kept-name trace && grep -q sched/sched_switch trace");
}

TW_TEST(sessions_lists_private_recordings_with_no_daemon) {
    ck_assert_str_eq(tw_run_ok("tracewire sessions --json"), "[]\n");
    tw_run_ok("tracewire record -o a -- cli_emit 1 && tracewire record -o b -- env cli_emit 1");
    json_auto_t *sessions = tw_run_json("tracewire sessions --json");
    int newer_id, older_id;
    const char *newer, *older, *state;
    ck_assert_int_eq(json_unpack(sessions, "[{si ss ss} {si ss}!]", "id", &newer_id, "name", &newer,
                                 "state", &state, "id", &older_id, "name", &older),
                     0);
    ck_assert_int_gt(newer_id, older_id);
    ck_assert_str_eq(tw_text("%s %s %s", newer, older, state), "env cli_emit finished");
    const char *table = tw_run_ok("tracewire sessions -n 1");
    TW_ASSERT_CONTAINS(table, "env   finished");
    ck_assert_ptr_null(strstr(table, "cli_emit"));
}
