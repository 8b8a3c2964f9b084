/* record's flags for scripts, and flush and stats. */
#include "common/wire/trace_fields.h"
#include "tests/cli/rig.h"
#include "tests/support/report.h"

static const struct {
    const char *list;
    size_t n_events;
    const char *warning;
} selections[] = {
    {"test", 5, NULL},
    {"'other, te*'", 5, "category 'other'; the nearest in use is 'test'"},
    {"tesst", 0, "category 'tesst'; did you mean 'test'?"},
};

TW_TEST_ROWS(only_the_named_categories_are_recorded, TW_COUNT(selections)) {
    const struct tw_outcome outcome = TW_ASSERT_STATUS(
        tw_run("tracewire record --categories %s -o trace -- cli_emit 5 now", selections[row].list),
        0);
    ck_assert_uint_eq(tw_count_events("trace"), selections[row].n_events);
    if (selections[row].warning)
        TW_ASSERT_CONTAINS(outcome.err, selections[row].warning);
    ck_assert(!strstr(outcome.err, "category 'test'") && !strstr(outcome.err, "category 'te*'"));
}

TW_TEST(against_traced_the_trace_shows_which_categories_were_used) {
    const struct tw_process daemon = tw_start_traced();
    const struct tw_process cli = tw_start_recording("--categories test,tesst -o trace");
    tw_run_ok("cli_emit 5");
    const struct tw_outcome outcome = TW_ASSERT_STATUS(tw_signal_and_wait(cli, SIGINT), 0);
    TW_ASSERT_CONTAINS(outcome.err, "category 'tesst'; did you mean 'test'?");
    ck_assert_ptr_null(strstr(outcome.err, "category 'test'"));
    tw_signal_and_wait(daemon, SIGTERM);
}

TW_TEST(strict_fails_on_loss_or_absence_and_still_writes) {
    tw_run_ok("tracewire record --strict -t 0 -o whole -- cli_emit 5");
    struct tw_outcome outcome =
        tw_run("tracewire record --strict -b 64kb -o ring -- cli_emit 50000");
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(outcome, 1).err, "data was lost");
    ck_assert_uint_gt(tw_count_events("ring"), 0);
    tw_write_file("config", TW_TRACK_EVENT_CONFIG "data_sources{config{name:'linux.ftrac'}}");
    outcome = tw_run("tracewire record --strict --txt -c - -o part -- cli_emit 5 <config");
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(outcome, 1).err, "did you mean 'linux.ftrace'?");
    ck_assert_uint_eq(tw_count_events("part"), 5);
}

TW_TEST(a_source_of_perfettos_is_absent_rather_than_misspelt) {
    tw_write_file("config", TW_TRACK_EVENT_CONFIG "data_sources{config{name:'linux.sysfs_power'}}");
    const struct tw_outcome outcome = tw_run("tracewire record -c config -o trace -- cli_emit 1");
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(outcome, 0).err,
                       "'linux.sysfs_power'; it is one of Perfetto's");
}

TW_TEST(no_clobber_keeps_a_file_that_is_there_or_appears) {
    tw_write_file("old", "old");
    TW_ASSERT_CONTAINS(
        TW_ASSERT_STATUS(tw_run("tracewire record --no-clobber -o old -- touch ran"), 1).err,
        "--no-clobber");
    ck_assert_int_ne(access("ran", F_OK), 0);
    TW_ASSERT_STATUS(
        tw_run("tracewire record --no-clobber -o new -- sh -c 'cli_emit 5; cp old new'"), 1);
    ck_assert_str_eq(tw_run_ok("cat old new"), "oldold");
    ck_assert_uint_eq(tw_count_events("new.partial"), 5);
    tw_run_ok("tracewire record --no-clobber -o free -- cli_emit 5");
    ck_assert_uint_eq(tw_count_events("free"), 5);
}

TW_TEST(a_size_limit_bounds_the_file) {
    const struct tw_outcome outcome = TW_ASSERT_STATUS(
        tw_run("tracewire record --strict -s 100kb -o trace -- cli_emit 50000"), 1);
    TW_ASSERT_CONTAINS(outcome.err,
                       "reached its size limit, so later events are missing; raise -s");
    TW_ASSERT_CONTAINS(outcome.err, "cut at its size limit");
    tw_run_ok("tracewire record -s 100kb -o trace -- cli_emit 50000");
    size_t size;
    tw_read_file("trace", &size);
    ck_assert(size > 90 * 1024UL && size <= 100 * 1024UL);
    ck_assert_uint_gt(tw_count_events("trace"), 1000);
}

/* Each has a duration because it leaves the test's process group. */
TW_TEST_ROWS(a_background_recording_ends_on_sigterm, 2) {
    const struct tw_process daemon = tw_start_daemon("");
    const char *printed = tw_run_ok("echo $(tracewire record %s -t 60s -o trace 2>&1)",
                                    row ? "--background-wait" : "-d");
    const pid_t pid = (pid_t)strtol(printed, NULL, 10);
    if (row)
        TW_ASSERT_CONTAINS(tw_run_ok("tracewire status"), "STARTED");
    ck_assert_int_gt(pid, 1);
    tw_run_ok("cli_emit 7");
    kill(pid, SIGTERM);
    TW_WAIT_UNTIL(access("trace", F_OK) == 0);
    ck_assert_uint_eq(tw_count_events("trace"), 7);
    tw_stop_daemon(daemon);
}

TW_TEST(background_wait_fails_with_the_recording) {
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_run("tracewire record -D -o trace"), 1).err,
                       "start tracewired");
}

TW_TEST(a_background_recording_tells_of_a_refused_config) {
    TW_ASSERT_SAYS("tracewire record -d -o trace", 1, "start tracewired");
    const struct tw_process daemon = tw_start_daemon("");
    tw_write_file("config", "buffers { size_kb: 64 } "
                            "data_sources { config { name: 'track_event' target_buffer: 5 } }");
    const char *printed =
        tw_run_ok("{ tracewire record -d -c config -o trace; echo status $?; } 2>&1 | cat");
    TW_ASSERT_CONTAINS(printed, "the service refused the session");
    TW_ASSERT_CONTAINS(printed, "status 1");
    tw_stop_daemon(daemon);
}

static const char *const slow_starters[] = {
    TW_TRACK_EVENT_CONFIG "cmd_trace_start_delay { min_delay_ms: 600000 max_delay_ms: 600000 }",
    TW_TRACK_EVENT_CONFIG "trigger_config { trigger_mode: START_TRACING trigger_timeout_ms: 600000 "
                          "triggers { name: 'go' stop_delay_ms: 1 } }",
    TW_TRACK_EVENT_CONFIG "data_sources { config { name: 'tracewire.agent' } }",
};

/* The last one has a resolver, which must not hold the pipe either. */
TW_TEST_ROWS(a_background_recording_keeps_no_script_waiting, TW_COUNT(slow_starters)) {
    const struct tw_process daemon = tw_start_daemon("");
    tw_write_file("config", slow_starters[row]);
    const char *printed = tw_run_ok("set -e; all=$(tracewire record -d -c config -o trace 2>&1); "
                                    "echo \"$all\" | grep -x '[0-9]*'");
    const pid_t pid = (pid_t)strtol(printed, NULL, 10);
    ck_assert_int_gt(pid, 1);
    ck_assert_int_eq(kill(pid, SIGKILL), 0);
    tw_stop_daemon(daemon);
}

TW_TEST(flush_and_stats_reach_a_session_by_name_or_id) {
    const struct tw_process daemon = tw_start_daemon("");
    tw_write_file("config", TW_TRACK_EVENT_CONFIG "unique_session_name: 'nightly'");
    const struct tw_process cli = tw_start_recording("-c config -o trace");
    const struct tw_process emitter = tw_start_emitter(10);
    tw_run_ok("tracewire flush nightly && tracewire flush 1");
    json_auto_t *stats = tw_run_json("tracewire stats nightly --json");
    int flushes, written, lost;
    ck_assert_int_eq(json_unpack(stats, "{si si s[{si}!]}", "flushes_succeeded", &flushes,
                                 "lost_events", &lost, "buffers", "bytes_written", &written),
                     0);
    ck_assert(flushes == 2 && lost == 0 && written > 0);
    TW_ASSERT_CONTAINS(tw_run_ok("tracewire stats 1"), "'track_event': 1 started");
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_run("tracewire flush nigthly"), 1).err,
                       "did you mean 'nightly'?");
    TW_ASSERT_STATUS(tw_signal_and_wait(cli, SIGINT), 0);
    tw_signal_and_wait(emitter, SIGTERM);
    tw_stop_daemon(daemon);
}

TW_TEST_ROWS(a_recording_can_be_compressed, 2) {
    tw_run_ok("tracewire record --compress %s -o trace -- cli_emit 1000", row ? "zstd" : "deflate");
    ck_assert_uint_gt(
        tw_count_packets("trace", row ? TW_PACKET_ZSTD_PACKETS : TW_PACKET_DEFLATED_PACKETS), 0);
    ck_assert_uint_eq(tw_run_report("trace").events, 1000);
}
