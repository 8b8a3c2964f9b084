/* Who is sampled. */
#include "common/wire/trace_fields.h"
#include "tests/procfs/rig.h"
#include "tests/sampler/rig.h"

static const char *const roles[] = {"first", "early", "late", "child"};

/* A copy of the target under a name that no other program has. */
static const char *copy_target(const char *suffix) {
    const char *const name = tw_text("s%d%s", getpid(), suffix);
    tw_run_ok("cp \"$(command -v sampler-target)\" %s", name);
    return name;
}

/* The usual rings do not fit this much locked memory. */
TW_TEST(a_pid_brings_its_threads_and_children_without_privilege) {
    tw_require_usual_paranoia();
    tw_start_services(tw_text("prlimit --memlock=1048576 %s", tw_powerless()));
    const struct tw_process target =
        tw_start_target(tw_text("%s sampler-target family", tw_powerless()));
    const struct tw_process stranger = tw_start_target("sampler-target spin");
    const struct tw_process recording =
        tw_start_sampler(tw_text("sample: 'timer:1000hz=ustack+kstack+pid:%d'", target.pid));
    tw_play(stranger);
    const char *const printed = tw_play(target);
    TW_ASSERT_CONTAINS(tw_finish(recording),
                       "kernel stacks are left out: kernel.perf_event_paranoid is 2");
    const struct tw_seen *seen = tw_read_samples();
    for (size_t i = 0; i < TW_COUNT(roles); i++)
        tw_assert_spin_sampled(seen, printed, roles[i]);
    ck_assert_uint_eq(tw_count_samples(seen, stranger.pid, ""), 0);
}

TW_TEST(a_tid_is_that_thread_alone) {
    tw_require_sampling();
    tw_start_services("");
    const struct tw_process target = tw_start_target("sampler-target family");
    const struct tw_process recording =
        tw_start_sampler(tw_text("sample: 'timer:1000hz=ustack+tid:%d'", target.pid));
    const char *const printed = tw_play(target);
    tw_finish(recording);
    const struct tw_seen *seen = tw_read_samples();
    tw_assert_spin_sampled(seen, printed, "first");
    ck_assert_uint_eq(tw_count_samples(seen, target.pid, ""), seen->count);
}

TW_TEST(an_excluded_pid_leaves_its_children) {
    tw_require_sampling();
    tw_start_services("");
    const struct tw_process target = tw_start_target("sampler-target family");
    const struct tw_process recording = tw_start_sampler(tw_text(
        "sample: 'timer:1000hz' filter { pid: %d exclude_pid: %d }", target.pid, target.pid));
    const char *const printed = tw_play(target);
    tw_finish(recording);
    const struct tw_seen *seen = tw_read_samples();
    tw_assert_spin_sampled(seen, printed, "child");
    ck_assert_uint_eq(tw_count_samples(seen, tw_tid_of(printed, "child"), ""), seen->count);
}

TW_TEST(descendants_that_were_there_are_sampled_but_never_the_sampler) {
    tw_require_sampling();
    const struct tw_process probes = tw_start_services("");
    const struct tw_process target = tw_start_target("sampler-target spin");
    const struct tw_process recording =
        tw_start_sampler(tw_text("sample: 'timer:1000hz=ustack+pid:%d'", getpid()));
    const char *const printed = tw_play(target);
    tw_finish(recording);
    const struct tw_seen *seen = tw_read_samples();
    tw_assert_spin_sampled(seen, printed, "first");
    for (size_t i = 0; i < seen->count; i++)
        ck_assert_int_ne(seen->samples[i].pid, probes.pid);
}

TW_TEST(threads_that_start_during_the_attachment_are_sampled_exactly_once) {
    tw_require_sampling();
    tw_start_services("");
    const struct tw_process target = tw_start_target("sampler-target crowd");
    const struct tw_process recording =
        tw_start_sampler(tw_text("sample: 'counter:page-faults:1=fpstack+pid:%d'", target.pid));
    const char *line = tw_play(target);
    tw_finish(recording);
    const struct tw_seen *seen = tw_read_samples();
    TW_ASSERT_CONTAINS(line, "member");
    for (; (line = strstr(line, "member")); line++)
        ck_assert_uint_eq(tw_count_samples(seen, tw_tid_of(line, "member"), ";touch_pages;"), 20);
}

TW_TEST(nothing_is_sampled_before_the_exec) {
    tw_require_sampling();
    tw_start_services("");
    const struct tw_process target = tw_start_target("sampler-target exec sampler-target brief");
    const struct tw_process recording = tw_start_sampler(
        tw_text("start_at_exec: true sample: 'timer:1000hz=ustack+pid:%d'", target.pid));
    const char *const printed = tw_play(target);
    tw_finish(recording);
    tw_assert_spin_sampled(tw_read_samples(), printed, "brief");
}

/* Unless the rings fill, they are gone before we hear of them. Their names are too long for a
 * task's. */
TW_TEST(a_command_line_chooses_programs_old_and_brief_and_they_are_named) {
    tw_require_sampling_privilege();
    const struct tw_process probes = tw_start_services("");
    const char *const wanted = copy_target("-with-a-long-name"), *const unwanted =
                                                                     copy_target("-not-this-name");
    const struct tw_process old = tw_start_target(tw_text("./%s spin", wanted));
    const struct tw_process recording = tw_start_sampler(
        tw_text("sample: 'timer:1000hz=fpstack' read_period_ms: 5000 filter { cmdline: "
                "'s%d-*-name' exclude_cmdline: '*/%s' }",
                getpid(), unwanted));
    const char *const brief = tw_run_ok("exec ./%s brief", wanted), *const excluded = tw_run_ok(
                                                                        "./%s brief", unwanted);
    const char *const stranger = tw_run_ok("sampler-target brief"), *const printed = tw_play(old);
    tw_finish(recording);
    const struct tw_seen *seen = tw_read_samples();
    tw_assert_spin_sampled(seen, printed, "first");
    tw_assert_spin_sampled(seen, brief, "brief");
    ck_assert_uint_eq(tw_count_samples(seen, tw_tid_of(excluded, "brief"), ";spin;"), 0);
    ck_assert_uint_eq(tw_count_samples(seen, tw_tid_of(stranger, "brief"), ""), 0);
    const char *const entry = tw_show_entries(TW_PACKET_PROCESS_TREE, 1, tw_tid_of(brief, "brief"));
    TW_ASSERT_CONTAINS(entry, tw_text(" 2=%d ", getpid()));
    TW_ASSERT_CONTAINS(entry, tw_text("%.15s", wanted));
    tw_stop_probes(probes);
}
