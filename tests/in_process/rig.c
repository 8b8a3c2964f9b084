#include "tests/in_process/rig.h"

#include <inttypes.h>

/* By weight, as it is printed: on a busy machine one sample may stand for several ticks. */
static double share_of(const json_t *profile, const char *function) {
    const json_t *row = tw_profile_row(profile, "functions", function);
    ck_assert_msg(row, "the profile lacks %s", function);
    return (double)tw_json_number(row, "total") / (double)tw_json_number(profile, "total");
}

void tw_assert_split(const char *trace) {
    const json_t *profile = tw_profile_of(trace);
    ck_assert_uint_ge(tw_json_number(profile, "samples"),
                      50); /* the slowest kernel ticks 100 times */
    ck_assert_double_eq_tol((double)tw_json_number(profile, "total"), 1000e6, 150e6);
    ck_assert_double_eq_tol(share_of(profile, "three_parts"), 0.75, 0.05);
    ck_assert_double_eq_tol(share_of(profile, "one_part"), 0.25, 0.05);
    ck_assert_double_eq_tol(share_of(profile, "late_thread"), 0.5, 0.1);
    ck_assert_double_ge(share_of(profile, "main") + share_of(profile, "late_thread"), 0.95);
}

const char *tw_measure_split(struct tw_process work, pid_t pid, const char *flags) {
    const struct tw_process cli =
        tw_spawn("exec " TW_NO_PERF " tracewire profile -o trace -p %d %s", pid, flags);
    TW_WAIT_UNTIL(tw_has_printed(cli, "Sampling to") || tw_has_printed(cli, "nothing was"));
    kill(pid, SIGUSR1);
    TW_ASSERT_STATUS(tw_wait(work), 0);
    const struct tw_outcome outcome = TW_ASSERT_STATUS(tw_wait(cli), 0);
    TW_ASSERT_CONTAINS(outcome.out, "three_parts");
    ck_assert_ptr_null(strstr(outcome.err, "was detached"));
    tw_assert_split("trace");
    return outcome.err;
}

struct tw_process tw_start_host(const char *mode) {
    const struct tw_process host =
        tw_spawn("TRACEWIRE_ATTACH=%s exec in_process_host " TW_SPLIT_TIMES " wait", mode);
    TW_WAIT_UNTIL(tw_has_printed(host, "ready"));
    return host;
}

void tw_require_injection(void) {
    const long scope = strtol(tw_run("cat /proc/sys/kernel/yama/ptrace_scope").out, NULL, 10);
    if (scope > (geteuid() == 0 ? 2 : 0))
        tw_test_skip("a ptrace_scope that allows injection");
}

static uint64_t signal_mask(const char *status, const char *label) {
    const uint64_t of_libc = UINT64_C(3) << 31; /* caught from the first thread on */
    TW_ASSERT_CONTAINS(status, label);
    return strtoull(strstr(status, label) + strlen(label), NULL, 16) & ~of_libc;
}

const char *tw_dispositions_of(pid_t pid) {
    const char *status = tw_run_ok("cat /proc/%d/status", pid);
    return tw_text("caught %" PRIx64 ", ignored %" PRIx64, signal_mask(status, "SigCgt:"),
                   signal_mask(status, "SigIgn:"));
}
