/* The three triggers on the real kernel, with programs that measure the right answer. */
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>

#include "tests/ftrace/rig.h"
#include "tests/support/report.h"

#define ASSERT_NEAR(value, expected, percent)                                                      \
    ck_assert_double_eq_tol((double)(value), (double)(expected),                                   \
                            (double)(expected) * (percent) / 100)

struct run {
    const json_t *profile;
    const char *measured; /* what the workload printed */
    const char *told;     /* what the recording did */
    uint64_t length_ns;   /* of the recording, at most */
};

static void require_kernel_sampling(void) {
    struct perf_event_attr attr = {.size = sizeof attr, .type = PERF_TYPE_SOFTWARE};
    TW_AUTO_CLOSE int fd = (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
    if (fd < 0)
        tw_test_skip("perf events in the kernel, which take CAP_PERFMON");
}

static size_t count_sleeping_threads(pid_t pid) {
    return strtoul(tw_run("cat /proc/%d/task/*/stat | grep -c ') S '", pid).out, NULL, 10);
}

static struct tw_process start_workload(const char *mode) {
    const struct tw_process workload = tw_spawn("exec lazy-workload %s", mode);
    TW_WAIT_UNTIL(tw_has_printed(workload, "ready") && count_sleeping_threads(workload.pid) == 2);
    return workload;
}

/* Samples a workload that was started, and blocked, beforehand. */
static struct run sample(const char *mode, const char *form) {
    require_kernel_sampling();
    const struct tw_process daemon = tw_start_daemon(""), probes = tw_start_probes("");
    const struct tw_process workload = start_workload(mode);
    tw_write_file("config",
                  tw_text("buffers { size_kb: 8192 }\n"
                          "data_sources { config { name: 'tracewire.sampler'\n"
                          "  sampler_config { sample: '%s+pid:%d' read_period_ms: 10 } } }",
                          form, workload.pid));
    const uint64_t began_ns = tw_clock_ns(CLOCK_BOOTTIME);
    const struct tw_process recording = tw_start_recording("-c config -o trace");
    kill(workload.pid, SIGUSR1);
    TW_WAIT_UNTIL(tw_has_printed(workload, "done"));
    struct run run = {.told = tw_finish(recording)};
    run.length_ns = tw_clock_ns(CLOCK_BOOTTIME) - began_ns;
    run.measured = tw_signal_and_wait(workload, SIGKILL).out;
    tw_stop_probes(probes);
    tw_stop_daemon(daemon);
    run.profile = json_array_get(json_object_get(tw_run_report("trace").json, "profiles"), 0);
    return run;
}

static uint64_t measured(struct run run, const char *name) {
    TW_ASSERT_CONTAINS(run.measured, name);
    return strtoull(strstr(run.measured, name) + strlen(name), NULL, 10);
}

/* 0 if the function is in no sample. */
static uint64_t figure_of(struct run run, const char *function, const char *key) {
    const json_t *functions = json_object_get(run.profile, "functions");
    for (size_t i = 0; i < json_array_size(functions); i++) {
        const json_t *row = json_array_get(functions, i);
        if (strcmp(json_string_value(json_object_get(row, "name")), function) == 0)
            return tw_json_number(row, key);
    }
    return 0;
}

static uint64_t time_in_state(struct run run, const char *state) {
    return tw_json_number(json_object_get(run.profile, "states"), state);
}

TW_TEST(long_waits_are_sampled_with_their_stack_and_length_and_short_ones_are_not) {
    const struct run run = sample("naps", "wait:20ms=ustack");
    ck_assert_uint_eq(figure_of(run, "long_nap", "total_samples"), 4);
    ck_assert_uint_ge(figure_of(run, "long_nap", "total"), 190 * TW_NS_PER_MS);
    ck_assert_uint_le(figure_of(run, "long_nap", "total"), measured(run, "long_ns"));
    ck_assert_uint_le(figure_of(run, "short_nap", "total_samples"), measured(run, "overslept"));
    ck_assert_uint_ge(figure_of(run, "main", "total_samples"), 4);

    /* Both were still waiting at the stop, and one since before the start. */
    ck_assert_uint_eq(figure_of(run, "hang", "total_samples"), 1);
    ck_assert_uint_eq(figure_of(run, "idle_from_before", "total_samples"), 1);
    ck_assert_uint_ge(figure_of(run, "idle_from_before", "total"), 100 * TW_NS_PER_MS);
    ck_assert_uint_le(figure_of(run, "idle_from_before", "total"), run.length_ns);
    /* Nothing of the thread that ended. */
    ck_assert_uint_eq(json_array_size(json_object_get(run.profile, "threads")), 3);
}

TW_TEST(preemption_is_not_a_wait) {
    const struct run run = sample("compete", "wait:500us=ustack");
    ck_assert_uint_ge(figure_of(run, "main", "total"), 300 * TW_NS_PER_MS);
    ck_assert_uint_eq(figure_of(run, "spin", "total_samples"), 0);
}

TW_TEST(every_thread_is_sampled_for_the_time_on_the_wall_whatever_its_state) {
    const struct run run = sample("compete", "threads:500hz=ustack+state");
    const uint64_t wall_ns = measured(run, "wall_ns");
    ASSERT_NEAR(figure_of(run, "spin", "total"), 2 * wall_ns, 20);
    ASSERT_NEAR(time_in_state(run, "running"), measured(run, "cpu_ns"), 20);
    ck_assert_uint_ge(time_in_state(run, "runnable"), wall_ns * 3 / 4);
    ck_assert_uint_ge(time_in_state(run, "sleeping"), wall_ns * 3 / 2);
    ck_assert_uint_ge(figure_of(run, "idle_from_before", "total"), wall_ns * 3 / 4);
    ck_assert_uint_le(figure_of(run, "idle_from_before", "total"), run.length_ns);
    ck_assert_uint_eq(figure_of(run, "idle_from_before", "total"),
                      figure_of(run, "idle_from_before", "total_samples") * 2 * TW_NS_PER_MS);
}

TW_TEST(with_tracefs_a_wait_has_its_exact_state) {
    tw_require_tracefs();
    const struct run run = sample("vfork", "wait:20ms=ustack+state");
    ck_assert_uint_ge(time_in_state(run, "uninterruptible"), 40 * TW_NS_PER_MS);
    ck_assert_uint_eq(time_in_state(run, "uninterruptible"),
                      figure_of(run, "await_vfork", "total"));
}

static void assert_rate_is_bounded(struct run run, uint64_t threshold_ms) {
    const uint64_t n_samples = tw_json_number(run.profile, "samples");
    ck_assert_uint_ge(n_samples, 5);
    ck_assert_uint_le(n_samples,
                      (uint64_t)get_nprocs() * (run.length_ns / (threshold_ms * TW_NS_PER_MS) + 1));
}

TW_TEST(without_tracefs_lazy_cpu_samples_switches_at_a_bounded_rate_and_says_what_it_misses) {
    tw_hide_tracefs();
    const struct run run = sample("switches", "cpu:20ms=ustack");
    assert_rate_is_bounded(run, 20);
    ck_assert_uint_ge(figure_of(run, "short_nap", "total_samples"), 5);
    ck_assert_uint_eq(figure_of(run, "idle_from_before", "total_samples"), 0);
    TW_ASSERT_CONTAINS(run.told, "cpu:20ms sees no interrupts");
}

TW_TEST(lazy_cpu_finds_a_busy_thread_at_interrupts_and_weighs_its_time) {
    tw_require_tracefs();
    const struct run run = sample("spin", "cpu:10ms=ustack");
    assert_rate_is_bounded(run, 10);
    /* The kernel leaves out of a thread's CPU time what a hypervisor takes from it. */
    ck_assert_uint_ge(figure_of(run, "spin", "total"), measured(run, "cpu_ns") * 3 / 4);
    ck_assert_uint_le(figure_of(run, "spin", "total"), run.length_ns);
    ck_assert_uint_ge(figure_of(run, "spin", "total_samples"),
                      measured(run, "cpu_ns") / (30 * TW_NS_PER_MS));
}

static const char *const forms[] = {"wait:5ms", "cpu:10ms", "threads:100hz"};

TW_TEST_ROWS(without_privilege_the_refusal_names_the_setting_and_the_capability, TW_COUNT(forms)) {
    if (strcmp(tw_run("cat /proc/sys/kernel/perf_event_paranoid").out, "2\n") != 0)
        tw_test_skip("kernel.perf_event_paranoid at 2");
    const struct tw_process daemon = tw_start_daemon("");
    const struct tw_process probes =
        tw_start_probes(geteuid() == 0 ? "setpriv --bounding-set -perfmon,-sys_admin" : "");
    const struct tw_process workload = start_workload("naps");
    const char *told =
        tw_run("tracewire record -t 10ms -o trace --sample %s=pid:%d", forms[row], workload.pid)
            .err;
    TW_ASSERT_CONTAINS(told, "kernel.perf_event_paranoid is 2, and without CAP_PERFMON sampling in "
                             "the kernel needs 1");
    tw_signal_and_wait(workload, SIGKILL);
    tw_stop_probes(probes);
    tw_stop_daemon(daemon);
}
