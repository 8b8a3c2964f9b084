/* The life of the tracefs instance: what is there before, during and after a session or a crash. */
#include <sys/mount.h>

#include "tests/ftrace/rig.h"

#define SWITCHES "ftrace_events: 'sched/sched_switch' "
#define MARKERS "ftrace_events: 'ftrace/print' "

/* Such a session has an instance whose name no other process will take up. */
#define UNSHARED "use_monotonic_raw_clock: true "

static bool exists(const char *path) {
    return access(path, F_OK) == 0;
}

static void assert_disabled(const char *instance) {
    ck_assert_str_eq(tw_setting(instance, "tracing_on"), "0");
    ck_assert_str_eq(tw_setting(instance, "set_event"), "");
}

static const char *top_level_state(void) {
    return tw_run_ok("cd " TW_TRACEFS " && cat tracing_on set_event trace_clock buffer_size_kb "
                     "trace_options");
}

TW_TEST(an_instance_lasts_as_long_as_its_session_and_the_top_level_is_left_alone) {
    tw_require_tracefs();
    const char *before = top_level_state();
    tw_start_daemon("");
    const struct tw_process probes = tw_start_probes("");
    ck_assert_ptr_null(tw_instance_of(probes));

    const struct tw_process recording = tw_start_ftrace("trace", SWITCHES UNSHARED);
    const char *instance = tw_instance_of(probes);
    TW_ASSERT_CONTAINS(instance, TW_TRACEFS "/instances/tracewire");
    TW_ASSERT_CONTAINS(tw_setting(instance, "set_event"), "sched:sched_switch");
    ck_assert_str_eq(top_level_state(), before);
    tw_finish(recording);
    ck_assert(!exists(instance));
    tw_stop_probes(probes);
}

TW_TEST(ending_the_probes_keeps_the_events_and_disables_an_instance_that_is_held_open) {
    tw_require_tracefs();
    tw_start_daemon("");
    const struct tw_process probes = tw_start_probes("");
    const struct tw_process recording =
        tw_start_ftrace("trace", SWITCHES MARKERS UNSHARED "drain_period_ms: 60000");
    const char *instance = tw_instance_of(probes);
    const int marker = tw_open_marker(instance);
    tw_mark(marker, "last words", 3);
    tw_stop_probes(probes);
    assert_disabled(instance);
    tw_finish(recording);
    ck_assert_uint_eq(tw_scan("trace", "last words")->n_markers, 3);
    close(marker);
    rmdir(instance);
}

TW_TEST(a_crash_stops_the_recording_and_the_next_start_sweeps_up) {
    tw_require_tracefs();
    tw_start_daemon("");
    const struct tw_process crashing = tw_start_probes("");
    const struct tw_process recording = tw_start_ftrace("trace", SWITCHES UNSHARED);
    const char *instance = tw_instance_of(crashing);
    const int marker = tw_open_marker(instance);
    ck_assert_str_eq(tw_setting(instance, "tracing_on"), "1");
    tw_signal_and_wait(crashing, SIGKILL);
    ck_assert_str_eq(tw_setting(instance, "tracing_on"), "0");
    tw_finish(recording);

    /* Another test's probes may be in the middle of the same sweep. */
    tw_stop_probes(tw_start_probes(""));
    TW_WAIT_UNTIL(!*tw_setting(instance, "set_event"));
    close(marker);
    tw_stop_probes(tw_start_probes(""));
    TW_WAIT_UNTIL(!exists(instance));
}

TW_TEST(a_live_instance_survives_the_probes_of_other_namespaces) {
    tw_require_tracefs();
    tw_start_daemon("");
    const struct tw_process probes = tw_start_probes("");
    const struct tw_process recording = tw_start_ftrace("trace", MARKERS);
    const char *instance = tw_instance_of(probes);

    setenv("PERFETTO_PRODUCER_SOCK_NAME", "other-producer", 1);
    setenv("PERFETTO_CONSUMER_SOCK_NAME", "other-consumer", 1);
    setenv("TRACEWIRE_STATE_DIR", "other-state", 1);
    tw_start_daemon("");
    tw_start_probes("unshare --mount --pid --fork --mount-proc");
    const char *said = tw_finish(tw_start_ftrace("other", MARKERS));
    TW_ASSERT_CONTAINS(said, "write markers to");
    ck_assert_ptr_null(strstr(said, tw_text("%s/", instance)));

    TW_AUTO_CLOSE int marker = tw_open_marker(instance);
    tw_mark(marker, "still here", 1);
    tw_close_slot(&marker);
    tw_finish(recording);
    ck_assert_uint_eq(tw_scan("trace", "still here")->n_markers, 1);
    tw_stop_probes(probes);
}

/* False if, between the two sessions, another process took or gave up the first name. */
static bool records_twice_through_one_descriptor(struct tw_process probes) {
    struct tw_process recording = tw_start_ftrace("first", MARKERS);
    const char *instance = tw_instance_of(probes);
    TW_AUTO_CLOSE int marker = tw_open_marker(instance);
    tw_mark(marker, "marker", 2);
    tw_finish(recording);
    recording = tw_start_ftrace("second", MARKERS);
    const bool is_reused = strcmp(tw_instance_of(probes), instance) == 0;
    if (is_reused)
        tw_mark(marker, "marker", 5);
    tw_close_slot(&marker);
    tw_finish(recording);
    return is_reused;
}

TW_TEST(a_marker_file_that_is_kept_open_serves_the_next_session) {
    tw_require_tracefs();
    tw_start_daemon("");
    const struct tw_process probes = tw_start_probes("");
    TW_WAIT_UNTIL(records_twice_through_one_descriptor(probes));
    ck_assert_uint_eq(tw_scan("second", "marker")->n_markers, 5);
    tw_stop_probes(probes);
}

static const char *refusal(void) {
    tw_write_file("config", tw_ftrace_config(SWITCHES));
    return tw_run("tracewire record -c config -t 10ms -o trace").err;
}

TW_TEST(each_consumer_is_told_of_an_absent_tracefs_until_it_is_mounted) {
    tw_hide_tracefs();
    tw_start_daemon("");
    const struct tw_process probes = tw_start_probes("");
    for (int i = 0; i < 2; i++)
        TW_ASSERT_CONTAINS(refusal(), "tracefs is not mounted; as root, run 'mount -t tracefs");

    tw_write_file("config", tw_text("%s data_sources { config { name: 'linux.system_info' } }",
                                    tw_ftrace_config(SWITCHES)));
    TW_ASSERT_SAYS("tracewire record -c config -t 10ms -o trace", 0, "tracefs is not mounted");
    TW_ASSERT_CONTAINS(tw_scan("trace", "")->setup_problems, "tracefs is not mounted");

    if (mount("nodev", TW_TRACEFS, "tracefs", 0, NULL) < 0)
        tw_test_skip("a kernel with tracefs");
    const struct tw_process recording = tw_start_ftrace("trace", SWITCHES);
    tw_run_ok("true");
    tw_finish(recording);
    ck_assert_uint_gt(tw_scan("trace", "")->n_events, 0);
    tw_stop_probes(probes);
}

TW_TEST(a_read_only_tracefs_is_explained) {
    tw_require_tracefs();
    ck_assert_int_eq(mount(NULL, TW_TRACEFS, NULL, MS_REMOUNT | MS_BIND | MS_RDONLY, NULL), 0);
    tw_start_daemon("");
    const struct tw_process probes = tw_start_probes("");
    TW_ASSERT_CONTAINS(refusal(), "tracefs is read-only");
    tw_stop_probes(probes);
}

TW_TEST(a_forbidden_tracefs_is_explained) {
    tw_require_tracefs();
    /* Root without its capabilities may not pass through a folder that is another's. */
    tw_run_ok("chown 1:1 /sys/kernel && chmod 700 /sys/kernel");
    tw_start_daemon("");
    const struct tw_process probes = tw_start_probes("setpriv --bounding-set=-all");
    TW_ASSERT_CONTAINS(refusal(), "may not use tracefs at " TW_TRACEFS
                                  ": Permission denied; run tracewire-probes as root");
    tw_stop_probes(probes);
}
