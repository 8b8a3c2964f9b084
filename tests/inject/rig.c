#include "tests/inject/rig.h"

#include <signal.h>

struct tw_process tw_start_busy(void) {
    const struct tw_process target = tw_spawn("exec inject_busy");
    TW_WAIT_UNTIL(tw_has_printed(target, "ready"));
    return target;
}

const char *tw_undisturbed_output(void) {
    return TW_ASSERT_STATUS(tw_signal_and_wait(tw_start_busy(), SIGTERM), 0).out;
}

void tw_assert_busy_ends_with(struct tw_process target, const char *expected) {
    ck_assert_str_eq(TW_ASSERT_STATUS(tw_signal_and_wait(target, SIGTERM), 0).out, expected);
}

struct tw_process tw_start_blocked(const char *command) {
    const struct tw_process target = tw_spawn("exec %s", command);
    TW_WAIT_UNTIL(tw_has_printed(target, "ready") && tw_status_has(target.pid, "State:\tS"));
    return target;
}

const char *tw_injection(pid_t pid, const char *entry, unsigned timeout_ms) {
    return tw_text("inject_driver %d '%s' %s %u", pid, TW_TEST_LIBRARY, entry, timeout_ms);
}

bool tw_status_has(pid_t pid, const char *text) {
    return strstr(tw_read_file(tw_text("/proc/%d/status", pid), NULL), text);
}

void tw_assert_still_blocked(struct tw_process target) {
    TW_WAIT_UNTIL(tw_status_has(target.pid, "State:\tS") || tw_status_has(target.pid, "State:\tZ"));
    ck_assert_str_eq(tw_signal_and_wait(target, SIGRTMIN).out,
                     "Interrupted system call after 1 signals\n");
}

void tw_require_command(const char *command, const char *what) {
    if (tw_run("%s", command).status != 0)
        tw_test_skip(what);
}
