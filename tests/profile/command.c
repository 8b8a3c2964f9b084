/* `tracewire profile` and --sample as commands: what they refuse, how they end, what they say. */
#include <pthread.h>

#include "tests/profile/rig.h"

static const struct {
    const char *arguments, *says;
} bad_usages[] = {
    {"profile", "-p PID, or -- COMMAND"},
    {"profile ./app", "Put a command after --"},
    {"profile --", "there is no command"},
    {"profile -p 99999999 -- true", "-p and a command"},
    {"profile -p 99999999 -p 99999998", "-p takes one process"},
    {"profile -p app", "-p"},
    {"profile -F 0 -- true", "-F"},
    {"profile -F 99 --sample timer:99hz -- true", "--sample replaces -F"},
    {"profile --sample timr:99hz -- true", "timr"},
    {"profile --debug-folder absent -- true", "'absent' is not a folder"},
    {"profile --stack-size 1mb -- true", "at most 63"},
    {"profile -o - -- true", "give -o a file"},
    {"record --sample timer:99hz=ustak -- true", "ustak"},
    {"start name --sample ''", "--sample is empty"},
};

TW_TEST_ROWS(bad_usage_is_named, TW_COUNT(bad_usages)) {
    TW_ASSERT_SAYS(tw_text("tracewire %s", bad_usages[row].arguments), 2, bad_usages[row].says);
}

static void *profile_own_thread_id(void *unused) {
    TW_ASSERT_SAYS(tw_text("tracewire profile -p %d", gettid()), 1,
                   tw_text("is a thread of process %d", getpid()));
    return unused;
}

TW_TEST(a_pid_that_is_no_process_is_explained) {
    TW_ASSERT_SAYS("tracewire profile -p 99999999", 1, "there is no process 99999999");
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, profile_own_thread_id, NULL), 0);
    pthread_join(thread, NULL);
}

TW_TEST(a_refusal_names_its_cause_and_the_command_is_not_run) {
    tw_require_sampling();
    const struct tw_outcome outcome =
        tw_run("%s tracewire profile -o trace --sample wait:5ms -- touch ran", tw_as_plain_user());
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(outcome, 1).err, "perf_event_paranoid");
    TW_ASSERT_CONTAINS(outcome.err, "CAP_PERFMON");
    TW_ASSERT_CONTAINS(outcome.err, "the command was not run");
    tw_run_ok("test ! -e ran && test ! -e trace");
}

TW_TEST(the_status_is_the_commands_and_the_functions_are_printed_however_it_ends) {
    tw_require_sampling();
    const struct tw_outcome outcome =
        tw_run("tracewire profile -o trace -- sh -c 'profile_work 40; kill -KILL $$'");
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(outcome, 128 + SIGKILL).out, "three_parts");
    TW_ASSERT_CONTAINS(outcome.err, "Wrote trace");
    TW_ASSERT_SAYS("tracewire profile -- ./absent", 127, "cannot run './absent'");
}

TW_TEST(they_are_printed_even_if_the_trace_is_thrown_away) {
    tw_require_sampling();
    TW_ASSERT_CONTAINS(tw_run_ok("tracewire profile -o /dev/null -- profile_work 40"),
                       "three_parts");
}

TW_TEST_ROWS(an_idle_process_outlives_its_profile_and_the_lack_of_samples_is_explained, 2) {
    tw_require_sampling();
    const struct tw_process work = tw_start_work("", "0 0");
    const struct tw_process cli = tw_start_profile("", work.pid, row ? "-t 100ms" : "");
    const struct tw_outcome outcome = row ? tw_wait(cli) : tw_signal_and_wait(cli, SIGINT);
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(outcome, 0).err, "only threads that run");
    tw_run_ok("test -s profile-*.pftrace");
    TW_ASSERT_STATUS(tw_signal_and_wait(work, SIGUSR1), 0);
}

TW_TEST(record_samples_its_command_and_no_other_process) {
    tw_require_sampling();
    const struct tw_process bystander = tw_spawn("exec profile_framed 60000");
    ck_assert_str_eq(
        tw_run_ok("tracewire record -o trace --sample timer:1000hz -- profile_work 80"), "");
    tw_signal_and_wait(bystander, SIGKILL);
    const json_t *profile = tw_profile_of("trace");
    ck_assert_double_ge(tw_samples_under(profile, "main"), 60);
    ck_assert_ptr_null(tw_profile_row(profile, "modules", "profile_framed"));
}

TW_TEST(record_starts_the_probes_for_linux_perf) {
    tw_require_sampling();
    tw_start_daemon("");
    const struct tw_process work = tw_start_work("", "80 0");
    tw_write_file("config", tw_text("buffers { size_kb: 4096 } data_sources { config { "
                                    "name: 'linux.perf' perf_event_config { "
                                    "timebase { frequency: 1000 } "
                                    "callstack_sampling { scope { target_pid: %d } } } } }",
                                    work.pid));
    const struct tw_process cli = tw_start_recording("-c config -o trace");
    TW_ASSERT_STATUS(tw_signal_and_wait(work, SIGUSR1), 0);
    TW_ASSERT_STATUS(tw_signal_and_wait(cli, SIGINT), 0);
    ck_assert_double_ge(tw_samples_under(tw_profile_of("trace"), "main"), 60);
}

TW_TEST(a_session_of_the_daemons_samples_too) {
    tw_require_sampling();
    tw_start_daemon("");
    const struct tw_process probes = tw_spawn("exec tracewire-probes");
    TW_WAIT_UNTIL(strstr(tw_run_ok("tracewire status"), "tracewire.sampler"));
    const struct tw_process work = tw_start_work("", "80 0");
    tw_run_ok("tracewire start hot --sample timer:1000hz=ustack+pid:%d", work.pid);
    TW_ASSERT_STATUS(tw_signal_and_wait(work, SIGUSR1), 0);
    tw_run_ok("tracewire stop hot -o trace");
    ck_assert_double_ge(tw_samples_under(tw_profile_of("trace"), "main"), 60);
    TW_ASSERT_STATUS(tw_signal_and_wait(probes, SIGTERM), 0);
}
