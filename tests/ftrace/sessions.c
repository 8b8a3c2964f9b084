/* Sessions side by side, and losses. Markers make the number of events exact. */
#include "tests/ftrace/rig.h"

#define MARKERS "ftrace_events: 'ftrace/print' "

enum {
    N_FLOOD = 20000
};

static uint64_t number_before(const char *text, const char *words) {
    TW_ASSERT_CONTAINS(text, words);
    const char *at = strstr(text, words);
    while (at > text && at[-1] >= '0' && at[-1] <= '9')
        at--;
    return strtoull(at, NULL, 10);
}

static void await_drained(const char *instance) {
    TW_WAIT_UNTIL(tw_run("grep -q '^entries: [1-9][0-9]' %s/per_cpu/*/stats", instance).status ==
                  1);
}

static void freeze(struct tw_process process) {
    kill(process.pid, SIGSTOP);
    TW_WAIT_UNTIL(
        tw_run("grep ^State /proc/%d/task/*/status | grep -qv stopped", process.pid).status);
}

TW_TEST(concurrent_sessions_get_only_their_own_events) {
    tw_require_tracefs();
    tw_start_daemon("");
    const struct tw_process probes = tw_start_probes("");
    const struct tw_process early = tw_start_ftrace(
        "early", MARKERS "ftrace_events: ['sched_switch', 'sched_waking'] drain_period_ms: 60000");
    const char *instance = tw_instance_of(probes);
    const int marker = tw_open_marker(instance);
    tw_mark(marker, "tick", 1);
    const struct tw_process late = tw_start_ftrace("late", MARKERS "ftrace_events: 'sched_waking'");
    const struct tw_process deaf = tw_start_ftrace("deaf", "ftrace_events: 'task_newtask'");
    ck_assert_str_eq(tw_instance_of(probes), instance);
    tw_mark(marker, "tick", 10);
    TW_ASSERT_CONTAINS(tw_finish(early), tw_text("write markers to %s/trace_marker", instance));
    ck_assert_str_eq(tw_setting(instance, "events/sched/sched_switch/enable"), "0");
    ck_assert_str_eq(tw_setting(instance, "events/sched/sched_waking/enable"), "1");
    tw_mark(marker, "tick", 100);
    close(marker);

    const char *copying = "options/copy_trace_marker";
    const bool can_copy = access(tw_text("%s/%s", instance, copying), F_OK) == 0;
    ck_assert(!can_copy || strcmp(tw_setting(instance, copying), "1") == 0);
    tw_finish(late);
    ck_assert(!can_copy || strcmp(tw_setting(instance, copying), "0") == 0);
    ck_assert_ptr_null(strstr(tw_finish(deaf), "trace_marker"));
    tw_stop_probes(probes);

    const struct tw_scan *scan = tw_scan("early", "tick");
    ck_assert_uint_eq(scan->n_markers, 11);
    ck_assert_uint_gt(scan->n_by_field[TW_SCAN_SCHED_SWITCH], 0);
    ck_assert_uint_eq(scan->n_by_field[TW_SCAN_TASK_NEWTASK], 0);
    scan = tw_scan("late", "tick");
    ck_assert_uint_eq(scan->n_markers, 110);
    ck_assert_uint_gt(scan->n_by_field[TW_SCAN_SCHED_WAKING], 0);
    ck_assert_uint_eq(scan->n_events,
                      scan->n_by_field[TW_SCAN_PRINT] + scan->n_by_field[TW_SCAN_SCHED_WAKING]);
    scan = tw_scan("deaf", "tick");
    ck_assert_uint_gt(scan->n_events, 0);
    ck_assert_uint_eq(scan->n_events, scan->n_by_field[TW_SCAN_TASK_NEWTASK]);
}

TW_TEST(a_filling_buffer_is_drained_before_its_period) {
    tw_require_tracefs();
    tw_start_daemon("");
    const struct tw_process probes = tw_start_probes("");
    const struct tw_process recording = tw_start_ftrace(
        "trace", MARKERS "drain_period_ms: 60000 buffer_size_kb: 2048 drain_buffer_percent: 5");
    const char *instance = tw_instance_of(probes);
    const int marker = tw_open_marker(instance);
    tw_mark(marker, "flood", N_FLOOD);
    close(marker);
    TW_WAIT_UNTIL(!tw_run("grep -qE '^read events: [0-9]{4}' %s/per_cpu/*/stats", instance).status);
    tw_finish(recording);
    ck_assert_uint_eq(tw_scan("trace", "flood")->n_markers, N_FLOOD);
    tw_stop_probes(probes);
}

TW_TEST(starved_probes_count_the_overruns_against_the_sessions_that_suffered) {
    tw_require_tracefs();
    tw_start_daemon("");
    const struct tw_process probes = tw_start_probes("");
    const struct tw_process early = tw_start_ftrace("early", MARKERS "buffer_size_kb: 64");
    const int marker = tw_open_marker(tw_instance_of(probes));
    freeze(probes);
    tw_mark(marker, "flood", N_FLOOD);
    kill(probes.pid, SIGCONT);
    const struct tw_process late = tw_start_ftrace("late", MARKERS "buffer_size_kb: 64");
    tw_mark(marker, "calm", 7);
    close(marker);
    ck_assert_ptr_null(strstr(tw_finish(late), "overwrote"));
    const char *said = tw_finish(early);
    tw_stop_probes(probes);

    /* The machine's new tasks pass through the same buffers. */
    const struct tw_scan *scan = tw_scan("early", "flood");
    ck_assert_uint_lt(scan->n_markers, N_FLOOD / 2);
    ck_assert_uint_ge(scan->n_markers + scan->n_overrun, N_FLOOD);
    ck_assert_uint_lt(scan->n_markers + scan->n_overrun, N_FLOOD + 1000);
    ck_assert_uint_gt(scan->n_loss_marks, 0);
    ck_assert_uint_eq(number_before(said, " events before they were read; raise buffer_size_kb"),
                      scan->n_overrun);
    scan = tw_scan("late", "calm");
    ck_assert_uint_eq(scan->n_markers, 7);
    ck_assert_uint_eq(scan->n_overrun + scan->n_loss_marks, 0);
}

TW_TEST(with_a_stopped_daemon_events_are_shed_and_counted) {
    tw_require_tracefs();
    const struct tw_process daemon = tw_start_daemon("");
    const struct tw_process probes = tw_start_probes("env TRACEWIRE_SHM_SIZE=256kb");
    const struct tw_process recording = tw_start_ftrace("trace", MARKERS "drain_period_ms: 10");
    const char *instance = tw_instance_of(probes);
    const int marker = tw_open_marker(instance);
    freeze(daemon);
    tw_mark(marker, "a flood of markers", N_FLOOD);
    close(marker);
    await_drained(instance);
    kill(daemon.pid, SIGCONT);
    const uint64_t n_dropped = number_before(tw_finish(recording), " kernel events were dropped");
    ck_assert_uint_gt(n_dropped, 0);
    ck_assert_uint_eq(tw_scan("trace", "flood")->n_markers + n_dropped, N_FLOOD);

    const struct tw_process next = tw_start_ftrace("next", "ftrace_events: 'sched_switch'");
    ck_assert_ptr_null(strstr(tw_finish(next), "dropped"));
    ck_assert_uint_gt(tw_scan("next", "")->n_events, 0);
    tw_stop_probes(probes);
}
