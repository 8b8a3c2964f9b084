/* A refusal names its cause and its remedy. */
#include "producer/probes/perf/event.h"
#include "producer/probes/perf/refusal.h"
#include "tests/sampler/rig.h"

static const struct tw_counter cycles = {.name = "cycles", .type = PERF_TYPE_HARDWARE};

static const struct {
    struct tw_refusal facts;
    const char *cause, *remedy;
} explanations[] = {
    {{.code = -EACCES, .paranoid = 3},
     "is 3, and without CAP_PERFMON sampling your own",
     "paranoid=2'"},
    {{.code = -EACCES, .paranoid = 4, .has_seccomp = true}, "paranoid is 4", "paranoid=2'"},
    {{.code = -EACCES, .paranoid = 2, .needs_kernel = true},
     "in the kernel needs 1",
     "paranoid=1'"},
    {{.code = -EACCES, .paranoid = 1, .tid = -1}, "whole CPUs", "paranoid=0'"},
    {{.code = -EPERM, .needs_raw_tracepoint = true, .has_seccomp = true}, "fields", "paranoid=-1'"},
    {{.code = -EPERM, .paranoid = 3, .has_seccomp = true}, "seccomp", "--cap-add PERFMON"},
    {{.code = -ENOSYS, .has_seccomp = true}, "seccomp", "allow that call"},
    {{.code = -ENOSYS}, "this kernel cannot sample", "CONFIG_PERF_EVENTS"},
    {{.code = -EACCES, .tid = 7, .uid = 5, .target_uid = 6}, "7 belongs to user 6", "CAP_PERFMON"},
    {{.code = -EACCES, .tid = 7, .is_target_guarded = true}, "not dumpable", "CAP_PERFMON"},
    {{.code = -EACCES, .paranoid = 3, .has_capability = true}, "capabilities allow it", "SELinux"},
    {{.code = -ENOENT, .counter = &cycles}, "no hardware counter 'cycles'", "use a timer"},
    {{.code = -EINVAL, .frequency_hz = 900, .max_frequency_hz = 500},
     "max_sample_rate, which is 500",
     "less often"},
    {{.code = -EINVAL, .needs_inherited_counters = true}, "Linux 6.12", "command line"},
    {{.code = -EMFILE, .max_open_files = 64}, "64 are allowed", "ulimit -n"},
};

TW_TEST(each_set_of_facts_has_its_explanation) {
    for (size_t i = 0; i < TW_COUNT(explanations); i++) {
        struct tw_refusal facts = explanations[i].facts;
        facts.counter = facts.counter ? facts.counter : &tw_dummy_counter;
        struct tw_error error;
        ck_assert_int_eq(tw_refusal_explain(&facts, &error), facts.code);
        TW_ASSERT_CONTAINS(error.text, explanations[i].cause);
        TW_ASSERT_CONTAINS(error.text, explanations[i].remedy);
    }
}

static void expect_refusal(const char *form, const char *text) {
    tw_write_file("config",
                  tw_text("buffers { size_kb: 1024 } duration_ms: 10 data_sources { config {"
                          "  name: 'tracewire.sampler' sampler_config { sample: '%s' } } }",
                          form));
    TW_ASSERT_CONTAINS(tw_run("tracewire record -c config -o trace").err, text);
}

TW_TEST(what_does_not_exist_is_named) {
    tw_require_sampling();
    const struct tw_process probes = tw_start_services("");
    const struct tw_process target = tw_start_target("sampler-target spin");
    expect_refusal("timer:100hz=ustack+pid:2000000000", "no process or thread 2000000000");
    expect_refusal(tw_text("timer:100hz=ustack+pid:%d", probes.pid), "is the sampler itself");
    if (tw_run("ls -d /sys/bus/event_source/devices/*/events/cpu[-_]cycles").status != 0)
        expect_refusal(tw_text("counter:instructions:100000=ustack+pid:%d", target.pid),
                       "no hardware counter 'instructions'");
    else
        tw_test_skip_part("a machine without hardware counters");
    ck_assert_ptr_null(strstr(tw_run_ok("ls -l /proc/%d/fd", probes.pid), "perf_event"));
    tw_stop_probes(probes);
}

TW_TEST(a_frequency_above_the_kernels_limit_is_named) {
    tw_require_sampling();
    const int limit_hz = tw_perf_setting("max_sample_rate");
    struct tw_event_form form = {.counter = tw_dummy_counter,
                                 .attr = {.freq = true, .sample_freq = (uint64_t)limit_hz + 1}};
    struct tw_error error;
    ck_assert_int_eq(tw_event_open(&(struct tw_event){0}, &form,
                                   &(struct tw_event_target){.ring_fd = -1}, &error),
                     -EINVAL);
    TW_ASSERT_CONTAINS(error.text, tw_text("max_sample_rate, which is %d", limit_hz));
}

TW_TEST_ROWS(a_tracepoint_needs_tracefs_and_its_right_name, 2) {
    tw_require_sampling();
    (row ? tw_require_tracefs : tw_hide_tracefs)();
    tw_start_services("");
    expect_refusal(tw_text("event:sched/sched_swich=ustack+pid:%d", getpid()),
                   row ? "did you mean 'sched/sched_switch'?" : "tracefs is not mounted");
}

TW_TEST(a_want_of_privilege_is_named_with_the_setting_that_would_do) {
    tw_require_usual_paranoia();
    tw_start_services(tw_powerless());
    const struct tw_process target =
        tw_start_target(tw_text("%s sampler-target spin", tw_powerless()));
    expect_refusal(tw_text("timer:100hz=ustack+cmd:s%d", getpid()), "kernel.perf_event_paranoid=0");
    expect_refusal(tw_text("counter:context-switches:1=ustack+pid:%d", target.pid),
                   "kernel.perf_event_paranoid=1");
    if (geteuid() != 0) {
        tw_test_skip_part("root, to start another user's process");
        return;
    }
    const struct tw_process other =
        tw_spawn("exec setpriv --reuid 65534 sh -c 'echo ready; exec sleep 60'");
    TW_WAIT_UNTIL(tw_has_printed(other, "ready"));
    expect_refusal(tw_text("timer:100hz=ustack+pid:%d", other.pid), "belongs to user 65534");
}

TW_TEST(a_want_of_descriptors_is_named) {
    tw_require_sampling();
    tw_start_services("prlimit --nofile=64");
    const struct tw_process target = tw_start_target("sampler-target crowd");
    TW_WAIT_UNTIL(tw_run("[ $(ls /proc/%d/task | wc -l) -gt 64 ]", target.pid).status == 0);
    expect_refusal(tw_text("timer:100hz=ustack+pid:%d", target.pid),
                   "64 are allowed; raise 'ulimit -n'");
}
