/* What a config can ask for, and what is said about the rest. */
#include <sys/syscall.h>

#include "tests/ftrace/rig.h"

static struct tw_process start_all(void) {
    tw_require_tracefs();
    tw_start_daemon("");
    return tw_start_probes("");
}

TW_TEST(events_are_named_in_any_of_the_usual_ways) {
    const struct tw_process probes = start_all();
    const struct tw_process recording = tw_start_ftrace(
        "trace", "ftrace_events: ['sched_switch', 'sched:sched_waking', 'task/*', "
                 "'sched/sched_switch', 'signal/signal_gen*'] atrace_categories: 'idle' "
                 "compact_sched { enabled: false } buffer_size_kb: 1020 drain_buffer_percent: 40");
    const char *instance = tw_instance_of(probes);
    TW_ASSERT_CONTAINS(tw_setting(instance, "set_event"), "power:cpu_idle");
    TW_ASSERT_CONTAINS(tw_setting(instance, "trace_clock"), "[boot]");
    ck_assert_str_eq(tw_setting(instance, "buffer_percent"), "40");
    const long buffer_kib = strtol(tw_setting(instance, "buffer_size_kb"), NULL, 10);
    ck_assert(buffer_kib >= 1020 && buffer_kib < 1100);
    tw_finish(recording);

    const struct tw_scan *scan = tw_scan("trace", "");
    static const enum tw_scan_field expected[] = {TW_SCAN_SCHED_SWITCH, TW_SCAN_SCHED_WAKING,
                                                  TW_SCAN_TASK_NEWTASK, TW_SCAN_TASK_RENAME};
    for (size_t i = 0; i < TW_COUNT(expected); i++)
        ck_assert_uint_gt(scan->n_by_field[expected[i]], 0);
    ck_assert_uint_eq(scan->n_compact, 0);
    ck_assert_str_eq(scan->setup_problems, "");
    tw_stop_probes(probes);
}

TW_TEST(whatever_is_not_honoured_is_named) {
    const struct tw_process probes = start_all();
    const char *said = tw_finish(tw_start_ftrace(
        "trace", "ftrace_events: ['sched/sched_switch', 'sched/sched_swtich', 'sched_wakign', "
                 "'power/sched_wakeup', 'shced/*', 'task', '../../zzzzzzzzzzzzzzzzzzzzzzzzzzzz', "
                 "'timer/hrtimer_start'] syscall_events: 'sys_raed' disable_generic_events: true "
                 "atrace_categories: ['gfx', 'idle', 'am', 'gfx'] enable_function_graph: true "
                 "instance_name: 'mine' preserve_ftrace_buffer: false drain_period_ms: 999999"));
    static const char *const expected[] = {
        "no event 'sched/sched_swtich'; did you mean 'sched/sched_switch'?",
        "no event 'sched_wakign'; did you mean 'sched_waking'?",
        "no event 'power/sched_wakeup'; did you mean 'sched/sched_wakeup'?",
        "no event 'shced/*'; did you mean 'sched/*'?",
        "no event 'task'; did you mean 'task/*'?",
        "zzz'; see /sys/kernel/tracing/available_events",
        "no system call 'sys_raed'; did you mean 'sys_read'?",
        "'timer/hrtimer_start' is not recorded: it is a generic event",
        "instead of 'gfx', 'am'\n",
        "remove 'enable_function_graph', 'instance_name'\n",
        "drain_period_ms is 999999, but here it must be from 1 to 60000; using 60000",
    };
    for (size_t i = 0; i < TW_COUNT(expected); i++)
        TW_ASSERT_CONTAINS(said, expected[i]);
    const struct tw_scan *scan = tw_scan("trace", "");
    ck_assert_uint_gt(scan->n_by_field[TW_SCAN_SCHED_SWITCH], 0);
    ck_assert_uint_eq(scan->syscalls, 0);
    TW_ASSERT_CONTAINS(scan->setup_problems, "sched/sched_swtich;sched_wakign;");
    TW_ASSERT_CONTAINS(scan->setup_problems, ";timer/hrtimer_start;");
    tw_stop_probes(probes);
}

TW_TEST(a_request_that_would_record_nothing_is_refused) {
    static const struct {
        const char *fields, *reason;
    } cases[] = {
        {"", "the config names no event"},
        {"ftrace_events: 'sched/sched_swich'", "did you mean 'sched/sched_switch'?"},
        {"ftrace_events: 'timer/*' disable_generic_events: true", "unset disable_generic_events"},
        {"ftrace_events: 'sched_switch' tracing_cpumask: 'all'", "refuses tracing_cpumask 'all'"},
    };
    const struct tw_process probes = start_all();
    for (size_t i = 0; i < TW_COUNT(cases); i++) {
        tw_write_file("config", tw_ftrace_config(cases[i].fields));
        const char *said = tw_run("tracewire record -c config -t 10ms -o trace").err;
        TW_ASSERT_CONTAINS(said, "no kernel events are recorded");
        TW_ASSERT_CONTAINS(said, cases[i].reason);
        ck_assert_ptr_null(tw_instance_of(probes));
    }
    tw_stop_probes(probes);
}

TW_TEST(sessions_choose_their_own_system_calls_and_the_kernel_keeps_the_union) {
    const struct tw_process probes = start_all();
    const struct tw_process first = tw_start_ftrace("first", "syscall_events: 'sys_dup'");
    const struct tw_process second = tw_start_ftrace("second", "syscall_events: 'getpgid'");
    const char *instance = tw_instance_of(probes), *filter = "events/raw_syscalls/sys_enter/filter";
    ck_assert_str_eq(tw_setting(instance, filter), tw_text("id==%d||id==%d", SYS_dup, SYS_getpgid));
    close(dup(STDERR_FILENO));
    ck_assert_int_gt(getpgid(0), 0);
    tw_finish(second);
    ck_assert_str_eq(tw_setting(instance, filter), tw_text("id==%d", SYS_dup));
    tw_finish(first);
    ck_assert_uint_eq(tw_scan("first", "")->syscalls, UINT64_C(1) << SYS_dup);
    ck_assert_uint_eq(tw_scan("second", "")->syscalls, UINT64_C(1) << TW_MIN(SYS_getpgid, 63));
    tw_stop_probes(probes);
}

TW_TEST(threads_cpus_and_clock_are_chosen_without_affecting_other_sessions) {
    const struct tw_process probes = start_all();
    const struct tw_process everybody = tw_start_ftrace("everybody", "syscall_events: 'execve'");
    const struct tw_process one_thread = tw_start_ftrace(
        "thread", tw_text("ftrace_events: 'raw_syscalls/*' tids_to_trace: %d", gettid()));
    const struct tw_process one_cpu = tw_start_ftrace(
        "cpu", "ftrace_events: 'sched_switch' tracing_cpumask: '1' use_monotonic_raw_clock: true");
    tw_run_ok("taskset 1 true; taskset 2 true; true");
    tw_finish(one_cpu);
    tw_finish(one_thread);
    tw_finish(everybody);

    ck_assert_uint_gt(tw_scan("thread", "")->n_events, 0);
    ck_assert_uint_eq(tw_scan("thread", "")->n_of_other_threads, 0);
    ck_assert_uint_eq(tw_scan("cpu", "")->cpus, 1);
    ck_assert_uint_eq(tw_scan("cpu", "")->clock, 4);
    ck_assert_uint_gt(tw_scan("everybody", "")->n_of_other_threads, 0);
    ck_assert_uint_eq(tw_scan("everybody", "")->clock, 0);
    tw_stop_probes(probes);
}
