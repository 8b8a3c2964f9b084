/* Recordings for which `record` starts tracewire-probes itself. */
#include <inttypes.h>

#include "common/wire/trace_fields.h"
#include "tests/cli/rig.h"
#include "tests/support/report.h"

#define NAMES_CONFIG                                                                               \
    "buffers { size_kb: 8192 } data_sources { config { name: 'linux.process_stats'\n"              \
    "  process_stats_config { scan_all_processes_on_start: true } } }\n"

#define WITH_TRACEFS                                                                               \
    "unshare -m sh -c 'mount -t tracefs nodev /sys/kernel/tracing && exec \"$@\"' - "

/* Root of a user namespace may not use tracefs, whether or not it is mounted. */
#define UNPRIVILEGED "unshare -r "

static void require(const char *prefix, const char *what) {
    if (tw_run("%strue", prefix).status != 0)
        tw_test_skip(what);
}

static pid_t probes_of(struct tw_process cli) {
    const char *child = tw_run_ok("cat /proc/%d/task/%d/children", cli.pid, cli.pid);
    return (pid_t)strtol(child, NULL, 10);
}

TW_TEST(the_probes_are_found_beside_a_moved_program) {
    tw_write_file("config", NAMES_CONFIG);
    tw_run_ok("mkdir moved && cp \"$(command -v tracewire)\" moved");
    const char *record =
        "LD_LIBRARY_PATH=" TW_BUILD_DIR "/lib moved/tracewire record -c config -o trace -- true";
    TW_ASSERT_SAYS(record, 1, "moved/tracewire-probes: No such file");
    tw_run_ok("cp \"$(command -v tracewire-probes)\" moved && %s", record);
    ck_assert_uint_gt(tw_count_packets("trace", TW_PACKET_PROCESS_TREE), 0);
}

TW_TEST_ROWS(probes_for_a_daemon_end_with_the_recording, 2) {
    const struct tw_process daemon = tw_start_daemon("");
    tw_write_file("config", NAMES_CONFIG);
    const struct tw_process cli = tw_start_recording("-c config -o trace");
    const pid_t probes = probes_of(cli);
    ck_assert_int_eq(getpgid(probes), probes);
    const struct tw_outcome outcome = tw_signal_and_wait(cli, row ? SIGKILL : SIGINT);
    if (row == 0) {
        TW_ASSERT_STATUS(outcome, 0);
        ck_assert_int_eq(kill(probes, 0), -1);
        ck_assert_uint_gt(tw_count_packets("trace", TW_PACKET_PROCESS_TREE), 0);
    }
    tw_await_producers(0);
    tw_stop_daemon(daemon);
}

TW_TEST(probes_that_die_are_not_passed_over) {
    const struct tw_process daemon = tw_start_daemon("");
    tw_write_file("config", NAMES_CONFIG);
    const struct tw_process cli = tw_start_recording("--strict -c config -o trace");
    const pid_t probes = probes_of(cli);
    ck_assert_int_gt(probes, 0);
    kill(probes, SIGKILL);
    tw_await_producers(0);
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_signal_and_wait(cli, SIGINT), 1).err, "ended early");
    tw_stop_daemon(daemon);
}

TW_TEST_ROWS(of_two_probes_one_records_and_the_other_stands_in, 2) {
    const struct tw_process daemon = tw_start_daemon("");
    const struct tw_process first = tw_spawn("exec tracewire-probes");
    tw_await_producers(1);
    tw_spawn("exec tracewire-probes");
    const char *count = "tracewire status | grep -c linux.process_stats || true"; /* a line each */
    TW_WAIT_UNTIL(strcmp(tw_run_ok("%s", count), "2\n") == 0);
    tw_write_file("config", NAMES_CONFIG "unique_session_name: 'names'");
    const struct tw_process cli = tw_start_recording("-c config -o trace --strict");
    const char *ask = "tracewire stats names --json | grep instances_started | tr -cd 0-9";
    ck_assert_str_eq(tw_run_ok("%s", ask), "1");
    tw_signal_and_wait(first, row ? SIGKILL : SIGTERM);
    TW_WAIT_UNTIL(strcmp(tw_run_ok("%s", ask), "2") == 0);
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_signal_and_wait(cli, SIGINT), 1).err,
                       "linux.process_stats ended during the recording");
    tw_stop_daemon(daemon);
}

TW_TEST(start_says_how_to_run_them_and_record_uses_those_that_run) {
    const struct tw_process daemon = tw_start_daemon("");
    tw_write_file("config", NAMES_CONFIG);
    TW_ASSERT_SAYS("tracewire start names -c config", 0, "tracewire-probes --background");
    const struct tw_process probes = tw_spawn("exec tracewire-probes");
    TW_WAIT_UNTIL(strstr(tw_run_ok("tracewire status"), "linux.process_stats"));
    const struct tw_process cli = tw_start_recording("-c config -o trace");
    ck_assert_int_eq(probes_of(cli), 0);
    TW_ASSERT_STATUS(tw_signal_and_wait(cli, SIGINT), 0);
    tw_signal_and_wait(probes, SIGTERM);
    tw_stop_daemon(daemon);
}

TW_TEST_ROWS(refused_kernel_events_fail_whatever_else_ran, 2) {
    require(UNPRIVILEGED, "a user namespace");
    const char *prefix = getuid() == 0 ? UNPRIVILEGED "unshare -m sh -c 'mount -t tmpfs none "
                                                      "/sys/kernel && exec \"$@\"' - "
                                       : "";
    tw_write_file("trace", "old");
    const struct tw_outcome outcome = tw_run("%stracewire record %s -o trace -- cli_emit 7", prefix,
                                             row ? "--system" : "sched/sched_switch");
    const char *notice = strstr(TW_ASSERT_STATUS(outcome, 1).err, "no kernel events are recorded");
    ck_assert_msg(notice && !strstr(notice + 1, "no kernel events are"), "%s", outcome.err);
    ck_assert_str_eq(tw_read_file("trace", NULL), "old");
    ck_assert_uint_eq(tw_count_events("trace.partial"), 7);
}

TW_TEST_ROWS(an_event_needs_no_slash, 2) {
    require(WITH_TRACEFS, "root and tracefs");
    tw_run_ok(WITH_TRACEFS "tracewire record -o trace %s -- sleep 0.01",
              row ? "sched:sched_switch" : "sched_switch");
    enum {
        FTRACE_EVENTS = 1
    };
    ck_assert_uint_gt(tw_count_packets("trace", FTRACE_EVENTS), 0);
}

TW_TEST(a_misspelt_event_fails) {
    require(WITH_TRACEFS, "root, for tracefs");
    TW_ASSERT_SAYS(WITH_TRACEFS "tracewire record sched/sched_swich -o trace -- true", 1,
                   "'sched/sched_switch'");
}

static const json_t *row_named(struct tw_reported report, const char *table, const char *name) {
    const json_t *rows = json_object_get(json_object_get(report.json, "kernel"), table);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const char *its = json_string_value(json_object_get(json_array_get(rows, i), "name"));
        if (its && strstr(its, name))
            return json_array_get(rows, i);
    }
    ck_abort_msg("%s is not among the %s", name, table);
    return NULL;
}

TW_TEST(a_short_command_is_named_and_timed_as_perfetto_does) {
    require(WITH_TRACEFS, "root, for tracefs");
    const char *name = tw_text("nap%d", getpid());
    tw_run_ok("cp \"$(command -v dash || command -v sh)\" %s", name);
    const struct tw_outcome outcome = tw_run(
        WITH_TRACEFS "tracewire record --system -o trace -- ./%s -c 'sleep .01; sleep .01; :'",
        name);
    ck_assert_msg(!strstr(TW_ASSERT_STATUS(outcome, 0).err, "warning"), "%s", outcome.err);
    const struct tw_reported report = tw_run_report("trace");
    const json_t *process = row_named(report, "processes", name);
    ck_assert_uint_ge(tw_json_number(process, "runs"), 3);
    if (!tw_has_reader())
        return;
    const char *sql = tw_text("SELECT sum(dur), count(*), (SELECT count(*) > 0 FROM counter_track"
                              " WHERE name = 'MemTotal') FROM sched JOIN thread USING (utid)"
                              " WHERE dur >= 0 AND tid = %" PRIu64,
                              tw_json_number(process, "pid"));
    ck_assert_str_eq(tw_query("trace", sql),
                     tw_text("%" PRIu64 ",%" PRIu64 ",1", tw_json_number(process, "cpu_ns"),
                             tw_json_number(process, "runs")));
}
