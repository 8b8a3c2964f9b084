/* An injection leaves no mark on what the target does, whatever becomes of the injector. */
#include <signal.h>

#include "common/base/random.h"
#include "tests/inject/rig.h"

static const char *const calls[] = {"read", "sleep", "poll", "epoll", "semaphore", "suspend"};
static const int fatal_signals[] = {SIGINT, SIGTERM, SIGKILL};

TW_TEST_ROWS(the_injector_may_be_signalled_at_any_moment, TW_COUNT(fatal_signals)) {
    const char *expected = tw_undisturbed_output();
    uint64_t random = tw_test_seed(), span_us = 8000;
    unsigned n_cut_short = 0;
    for (unsigned i = 0; i < tw_test_repetitions(50) || !n_cut_short; i++) {
        const struct tw_process target = tw_start_busy();
        const struct tw_outcome injector =
            tw_run("exec %s %d %d", tw_injection(target.pid, "greet", 30000), fatal_signals[row],
                   (int)tw_random_below(&random, span_us));
        /* The moments follow how long an injection takes here. */
        if (injector.status == 0) {
            span_us = strtoull(injector.out, NULL, 10);
        } else {
            TW_ASSERT_STATUS(injector, 128 + fatal_signals[row]);
            n_cut_short++;
            span_us += span_us / 4;
        }
        tw_assert_busy_ends_with(target, expected);
    }
}

TW_TEST(the_injector_may_be_killed_between_any_two_requests) {
    const unsigned stride = 10 / tw_test_repetitions(10);
    for (unsigned request = 1;; request += stride) {
        const struct tw_process target = tw_start_blocked("inject_blocked read");
        const struct tw_outcome injector =
            tw_run("KILL_AT_REQUEST=%u exec %s", request, tw_injection(target.pid, "greet", 30000));
        tw_assert_still_blocked(target);
        if (injector.status == 0) {
            ck_assert_uint_gt(request, 20);
            return;
        }
        TW_ASSERT_STATUS(injector, 128 + SIGKILL);
    }
}

static struct tw_process start_lingering(struct tw_process target) {
    const struct tw_process injector =
        tw_spawn("exec %s", tw_injection(target.pid, "linger", 30000));
    TW_WAIT_UNTIL(tw_has_printed(target, "lingering"));
    return injector;
}

static void let_leave(struct tw_process target) {
    tw_write_file("leave", "");
    TW_WAIT_UNTIL(tw_has_printed(target, "greeting 1"));
}

TW_TEST(a_busy_thread_restores_itself_when_the_injector_is_killed) {
    const char *expected = tw_undisturbed_output();
    const struct tw_process target = tw_start_busy();
    tw_signal_and_wait(start_lingering(target), SIGKILL);
    let_leave(target);
    tw_assert_busy_ends_with(target, expected);
}

TW_TEST_ROWS(a_blocked_call_carries_on, TW_COUNT(calls)) {
    const struct tw_process target = tw_start_blocked(tw_text("inject_blocked %s", calls[row]));
    tw_run_ok("%s", tw_injection(target.pid, "greet", 30000));
    tw_run_ok("%s", tw_injection(target.pid, "greet", 30000));
    ck_assert(tw_has_printed(target, "greeting 2"));
    tw_assert_still_blocked(target);
}

TW_TEST_ROWS(a_blocked_call_carries_on_when_the_injector_is_killed, TW_COUNT(calls)) {
    const struct tw_process target = tw_start_blocked(tw_text("inject_blocked %s", calls[row]));
    /* After this first stop, a timed wait goes on as restart_syscall. */
    TW_ASSERT_STATUS(tw_run("%s", tw_injection(target.pid, "fail", 30000)), 1);
    tw_signal_and_wait(start_lingering(target), SIGKILL);
    let_leave(target);
    tw_assert_still_blocked(target);
}

TW_TEST_ROWS(signals_that_come_meanwhile_interrupt_the_call_afterwards, TW_COUNT(calls)) {
    const struct tw_process target = tw_start_blocked(tw_text("inject_blocked %s", calls[row]));
    const struct tw_process injector = start_lingering(target);
    kill(target.pid, SIGRTMIN);
    let_leave(target);
    TW_ASSERT_STATUS(tw_wait(injector), 0);
    ck_assert_str_eq(tw_wait(target).out, "Interrupted system call after 1 signals\n");
}

TW_TEST(a_stop_that_comes_meanwhile_takes_effect) {
    const struct tw_process target = tw_start_blocked("inject_blocked read");
    const struct tw_process injector = start_lingering(target);
    kill(target.pid, SIGSTOP);
    let_leave(target);
    TW_ASSERT_STATUS(tw_wait(injector), 0);
    TW_WAIT_UNTIL(tw_status_has(target.pid, "State:\tT"));
    kill(target.pid, SIGCONT);
    tw_assert_still_blocked(target);
}

TW_TEST(a_load_that_outlasts_the_time_out_finishes_alone) {
    const struct tw_process target = tw_start_blocked("inject_blocked read");
    TW_ASSERT_CONTAINS(tw_run("%s", tw_injection(target.pid, "linger", 1)).err, "did not finish");
    let_leave(target);
    tw_assert_still_blocked(target);
}

TW_TEST(only_the_library_is_left_behind) {
    const struct tw_process target = tw_start_blocked("inject_blocked read");
    const char *survey = tw_text(
        "cd /proc/%d; ls fd; grep ^Sig[BIC] status; grep ' ..x' maps | grep -v memfd:", target.pid);
    const char *before = tw_run_ok("%s", survey);
    tw_run_ok("%s", tw_injection(target.pid, "greet", 30000));
    ck_assert_str_eq(tw_run_ok("%s", survey), before);
    TW_ASSERT_CONTAINS(tw_run_ok("cat /proc/%d/maps", target.pid), "/memfd:libtracewire-agent.so");
}

TW_TEST(private_namespaces_need_no_shared_folder) {
    const char *unshare = "unshare --map-root-user --mount --pid --fork --kill-child --mount-proc";
    tw_require_command(tw_text("%s true", unshare), "user namespaces");
    const struct tw_process outer = tw_start_blocked(tw_text(
        "%s sh -c 'exec 3<$(command -v inject_blocked); mount -t tmpfs none $(dirname %s) && "
        "mount -t tmpfs none /tmp && exec /proc/self/fd/3 read'",
        unshare, TW_TEST_LIBRARY));
    const pid_t pid = (pid_t)strtol(tw_run_ok("pgrep -P %d", outer.pid), NULL, 10);
    TW_ASSERT_STATUS(tw_run("test -e '/proc/%d/root%s'", pid, TW_TEST_LIBRARY), 1);
    tw_run_ok("%s", tw_injection(pid, "greet", 30000));
    ck_assert(tw_has_printed(outer, "greeting 1"));
}
