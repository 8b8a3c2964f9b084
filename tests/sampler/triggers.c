/* The timer, counter and event triggers and each part of an action, on known workloads. */
#include "tests/sampler/rig.h"
#include "tests/support/perfetto.h"

static const char *printed;

static const struct tw_seen *sample_scene(const char *scene, const char *fields) {
    tw_require_sampling();
    const struct tw_process probes = tw_start_services("");
    const struct tw_process target = tw_start_target(tw_text("sampler-target %s", scene));
    const struct tw_process recording =
        tw_start_sampler(tw_text("%s filter { pid: %d }", fields, target.pid));
    printed = tw_play(target);
    tw_finish(recording);
    tw_stop_probes(probes);
    return tw_read_samples();
}

TW_TEST_ROWS(a_timer_samples_each_millisecond_on_the_boot_clock, 2) {
    const uint64_t began_ns = tw_clock_ns(CLOCK_BOOTTIME);
    const struct tw_seen *seen =
        sample_scene("spin", tw_text("sample: 'timer:1000hz=%s'", row ? "fpstack" : "ustack"));
    tw_assert_spin_sampled(seen, printed, "first");
    ck_assert_uint_ge(tw_count_samples(seen, 0, ";main;spin;"), seen->count * 9 / 10);
    for (size_t i = 0; i < seen->count; i++) {
        ck_assert_uint_eq(seen->samples[i].weight, TW_NS_PER_MS);
        ck_assert_uint_eq(seen->samples[i].state, 0);
        ck_assert_uint_gt(seen->samples[i].time_ns, i ? seen->samples[i - 1].time_ns : began_ns);
    }
    ck_assert_uint_lt(seen->samples[seen->count - 1].time_ns, tw_clock_ns(CLOCK_BOOTTIME));
}

/* Each CPU counts for itself, and keeps a remainder. */
TW_TEST(a_counter_samples_every_hundredth_fault_with_state_and_values) {
    if (tw_run("uname -r | awk -F. '{ exit $1 * 100 + $2 < 612 }'").status != 0)
        tw_test_skip("Linux 6.12, for the values of inherited counters");
    const struct tw_seen *seen =
        sample_scene("faults", "sample: 'counter:page-faults:100=ustack+state+count:page-faults'");
    ck_assert_uint_ge(tw_count_samples(seen, 0, ";main;touch_pages;"), 27);
    ck_assert_uint_le(seen->count, 30);
    uint64_t largest = 0;
    for (size_t i = 0; i < seen->count; i++) {
        ck_assert_uint_eq(seen->samples[i].weight, 100);
        ck_assert_uint_eq(seen->samples[i].state, 1);
        ck_assert_uint_le((seen->samples[i].counter + 1) % 100,
                          1); /* it may not have this fault yet */
        largest = TW_MAX(largest, seen->samples[i].counter);
    }
    ck_assert_uint_ge(largest, 599);
}

TW_TEST(an_event_samples_each_hit_beside_another_trigger) {
    tw_require_tracefs();
    const struct tw_seen *seen = sample_scene(
        "calls",
        "stack_kb: 4 " /* so that the burst fits the ring */
        "sample: 'event:syscalls/sys_enter_getppid,event:syscalls/sys_enter_exit_group=state'");
    ck_assert_uint_eq(tw_count_samples(seen, 0, ";main;ask_parent;"), 300);
    ck_assert_uint_eq(seen->count, 301);
    ck_assert_uint_eq(seen->samples[299].trigger, 0);
    ck_assert_uint_eq(seen->samples[300].trigger, 1);
    ck_assert_str_eq(seen->samples[300].stack, ";[no stack];");
}

TW_TEST(a_kernel_stack_continues_the_users) {
    tw_require_sampling_privilege();
    const struct tw_seen *seen =
        sample_scene("naps", "sample: 'counter:context-switches:1=ustack+kstack'");
    size_t count = 0;
    for (size_t i = 0; i < seen->count; i++) {
        const char *const from_user = strstr(seen->samples[i].stack, "usleep;");
        count += from_user && strstr(from_user, "schedule;") && seen->samples[i].is_in_kernel;
    }
    ck_assert_msg(count >= 15 && count <= 60, "%zu of %zu", count, seen->count);
}

TW_TEST(samples_without_frames_load_cleanly_in_perfetto) {
    const struct tw_seen *seen = sample_scene("spin", "sample: 'timer:1000hz=state'");
    ck_assert_uint_gt(seen->count, 0);
    TW_ASSERT_CONTAINS(tw_query_clean("trace", "select count(*) from perf_sample"),
                       tw_text("%zu", seen->count));
}

TW_TEST_ROWS(many_tasks_too_brief_for_the_timer_bring_a_notice, 2) {
    tw_require_sampling();
    tw_start_services("");
    const char *const said =
        tw_run("tracewire profile -F 10 -o trace -- sh -c 'for i in $(seq %d); do /bin/true; done'",
               row ? 30 : 5)
            .err;
    ck_assert_msg((strstr(said, "too brief for timer:10hz") != NULL) == (row == 1), "%s", said);
}

TW_TEST(a_sample_inside_execve_is_named_so) {
    tw_require_sampling_privilege();
    tw_start_services("");
    tw_run_ok(
        "tracewire profile -F 10000 -o trace -- sh -c 'for i in $(seq 40); do /bin/true; done'");
    ck_assert_uint_gt(tw_count_samples(tw_read_samples(), 0, ";[exec];"), 0);
}

TW_TEST(switches_are_recorded_without_a_trigger) {
    const struct tw_seen *seen = sample_scene("naps", "record_switches: true");
    ck_assert_uint_eq(seen->count, 0);
    ck_assert_uint_ge(seen->n_switches, 30);
    ck_assert_uint_le(seen->n_switches, 200);
}

TW_TEST(what_a_full_ring_loses_is_counted) {
    tw_require_sampling();
    const struct tw_process probes = tw_start_services("");
    const struct tw_process target = tw_start_target("sampler-target faults");
    const struct tw_process recording = tw_start_sampler(
        tw_text("ring_kb: 128 sample: 'counter:page-faults:1=ustack+pid:%d'", target.pid));
    kill(probes.pid, SIGSTOP);
    TW_WAIT_UNTIL(!strstr(tw_run_ok("cat /proc/%d/task/*/stat", probes.pid), ") S"));
    tw_play(target);
    kill(probes.pid, SIGCONT);
    tw_signal_and_wait(recording, SIGINT);
    const struct tw_seen *seen = tw_read_samples();
    ck_assert_uint_gt(seen->n_lost, 2000);
    ck_assert_uint_ge(seen->count + seen->n_lost, 3000);
    ck_assert_uint_le(seen->count + seen->n_lost, 3050);
}

TW_TEST(linux_perf_takes_perfettos_config) {
    tw_require_sampling();
    tw_start_services("");
    const struct tw_process target = tw_start_target("sampler-target spin");
    const struct tw_process recording = tw_start_source(
        tw_text("name: 'linux.perf' perf_event_config { timebase { frequency: 1000 }"
                "  callstack_sampling { scope { target_pid: %d } } }",
                target.pid));
    printed = tw_play(target);
    tw_finish(recording);
    tw_assert_spin_sampled(tw_read_samples(), printed, "first");
}

static const char *holdings(struct tw_process probes) {
    return tw_run_ok("cd /proc/%d && ls task && ls -l fd | grep -c perf_event; ls fd | wc -l; grep "
                     "-c perf_event maps; true",
                     probes.pid);
}

TW_TEST(nothing_is_held_before_a_start_or_after_a_stop) {
    tw_require_sampling();
    const struct tw_process probes = tw_start_services("");
    tw_finish(tw_start_source("name: 'linux.system_info'")); /* the SDK and the loop settle */
    const char *const idle = holdings(probes);
    for (int round = 0; round < 2; round++) {
        const struct tw_process target = tw_start_target("sampler-target spin");
        const struct tw_process recording =
            tw_start_sampler(tw_text("sample: 'timer:1000hz=ustack+pid:%d'", target.pid));
        ck_assert_str_ne(holdings(probes), idle);
        printed = tw_play(target);
        tw_finish(recording);
        TW_WAIT_UNTIL(!strcmp(holdings(probes), idle));
        tw_assert_spin_sampled(tw_read_samples(), printed, "first");
    }
    tw_stop_probes(probes);
}
