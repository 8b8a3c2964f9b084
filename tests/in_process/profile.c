/* `tracewire profile` with the agent: preloaded, through the attach server, and as a fallback. */
#include "tests/in_process/rig.h"

#define FALLBACK_NOTE "the in-process agent samples instead"

TW_TEST(with_perf_forbidden_a_command_is_measured_within_five_points) {
    const struct tw_outcome outcome = TW_ASSERT_STATUS(
        tw_run(TW_NO_PERF " tracewire profile -o trace -- profile_work " TW_SPLIT_TIMES), 0);
    TW_ASSERT_CONTAINS(outcome.err, FALLBACK_NOTE);
    TW_ASSERT_CONTAINS(outcome.out, "timer:250hz");
    TW_ASSERT_CONTAINS(outcome.out, "three_parts");
    ck_assert_ptr_null(strstr(outcome.err, "were sampled"));
    tw_assert_split("trace");
}

TW_TEST(a_killed_command_and_an_empty_trace_get_the_agents_advice) {
    TW_ASSERT_SAYS("tracewire profile --in-process -o trace -- sh -c 'kill -USR1 $$'",
                   128 + SIGUSR1, tw_text("killed by signal %d", SIGUSR1));
    TW_ASSERT_SAYS("tracewire profile --in-process -F 1 -o trace -- true", 0,
                   "the agent took no sample");
}

TW_TEST(cpu_time_that_the_agent_missed_is_told) {
    TW_ASSERT_SAYS(
        "tracewire profile --in-process -o trace -- sh -c 'LD_PRELOAD= profile_work 150 150; true'",
        0, "of CPU time were sampled");
}

TW_TEST(a_filter_that_kills_is_survived_and_descendants_are_sampled) {
    const struct tw_outcome outcome = tw_run("in_process_no_perf kill tracewire profile "
                                             "-o /dev/null -- sh -c 'profile_work 80; exit 7'");
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(outcome, 7).out, "three_parts");
    TW_ASSERT_CONTAINS(outcome.err, FALLBACK_NOTE);
}

TW_TEST(what_the_agent_cannot_serve_stays_refused) {
    const struct tw_outcome outcome = TW_ASSERT_STATUS(
        tw_run(TW_NO_PERF " tracewire profile --sample counter:page-faults:1 -- touch ran"), 1);
    TW_ASSERT_CONTAINS(outcome.err, "seccomp");
    ck_assert_ptr_null(strstr(outcome.err, FALLBACK_NOTE));
    tw_run_ok("test ! -e ran");
}

#ifndef TW_IS_SANITIZED
TW_TEST(a_server_that_always_listens_lets_the_fallback_in) {
    const struct tw_process host = tw_start_host("always");
    TW_ASSERT_CONTAINS(tw_measure_split(host, host.pid, ""), FALLBACK_NOTE);
}
#endif

#ifndef TW_IS_SANITIZED
TW_TEST(the_daemon_opens_one_on_demand_and_the_agent_is_detached_afterwards) {
    tw_start_daemon("");
    const struct tw_process host = tw_start_host("on-demand");
    tw_await_producers(1);
    const char *before = tw_dispositions_of(host.pid);
    TW_ASSERT_SAYS(tw_text("tracewire profile --in-process -o idle -t 50ms -p %d", host.pid), 0,
                   "nothing lost");
    ck_assert_str_eq(tw_dispositions_of(host.pid), before);
    TW_ASSERT_SAYS(tw_text("tracewire detach %d", host.pid), 1, "nothing is attached");
    tw_measure_split(host, host.pid, "--in-process");
}
#endif

TW_TEST_ROWS(a_profile_never_injects, 2) {
    const struct tw_process work = tw_start_work("", "0 0");
    TW_ASSERT_SAYS(
        tw_text(TW_NO_PERF " tracewire profile %s -p %d", row ? "--in-process" : "", work.pid), 1,
        tw_text("'tracewire attach %d'", work.pid));
    ck_assert_ptr_null(strstr(tw_run_ok("cat /proc/%d/maps", work.pid), "tracewire-agent"));
}

#ifndef TW_IS_SANITIZED
TW_TEST(the_users_preloaded_libraries_stay) {
    const char *printed = tw_run_ok(
        "LD_PRELOAD=libm.so.6 tracewire profile --in-process -o trace -- cat /proc/self/maps");
    TW_ASSERT_CONTAINS(printed, "/libm.so.6");
    TW_ASSERT_CONTAINS(printed, "/libtracewire-agent.so");
}
#endif

TW_TEST(a_command_that_takes_no_preload_is_explained) {
    TW_ASSERT_SAYS("tracewire profile --in-process -- in_process_static", 1, "statically linked");
    TW_ASSERT_SAYS("tracewire profile --in-process -- ./absent", 127, "cannot run './absent'");
    if (geteuid() != 0)
        tw_test_skip("root, to make a set-uid program");
    tw_run_ok("cp \"$(command -v profile_work)\" theirs && chown 65534 theirs && chmod u+s theirs");
    TW_ASSERT_SAYS("tracewire profile --in-process -- ./theirs 0", 1, "set-uid");
}

/* A script hides that its interpreter is static. This one waits for the end of its input. */
TW_TEST(a_start_that_is_not_acknowledged_is_given_up) {
    tw_run_ok(
        "echo \"#!$(command -v in_process_static)\" >script && chmod +x script && mkfifo gate");
    const struct tw_process cli =
        tw_spawn("exec tracewire profile --in-process -o trace -- ./script <gate");
    const struct tw_process holder = tw_spawn("exec sleep 600 >gate");
    TW_WAIT_UNTIL(tw_has_printed(cli, "did not acknowledge the start within 3 s"));
    tw_signal_and_wait(holder, SIGKILL);
    TW_ASSERT_STATUS(tw_wait(cli), 1);
    tw_run_ok("test ! -e trace");
}
