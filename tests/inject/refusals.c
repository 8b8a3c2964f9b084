/* Each obstacle that can be set up here gets its own message, and the target carries on. */
#include <signal.h>
#include <sys/ptrace.h>

#include "tests/inject/rig.h"

#define AS_NOBODY "setpriv --reuid 65534 --regid 65534 --clear-groups "
#define POWERLESS "setpriv --bounding-set -all --inh-caps -all "

static void assert_refused(const char *command, const char *message) {
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_run("%s", command), 1).err, message);
}

static const struct {
    const char *target, *injector_prefix, *entry, *message;
} cases[] = {
    {"inject_blocked read", "", "absent", "undefined symbol: absent"},
    {"inject_blocked read", "", "fail", "fail failed: Too many open files"},
    {"inject_blocked read no-memfd", "TRACEWIRE_TRUST_SECCOMP=1 ", "greet",
     "into a memfd: Operation not permitted"},
    {"inject_blocked read lethal-memfd", "", "greet", "could kill it"},
    {"prlimit --fsize=1000 inject_blocked read", "", "greet", "file size limit"},
    {"inject_blocked read", POWERLESS, "greet", "holds capabilities"},
    {POWERLESS "inject_blocked read no-perf", POWERLESS, "greet", "needs CAP_SYS_ADMIN"},
    {AS_NOBODY "/proc/self/fd/3 read 3<$(command -v inject_blocked)", POWERLESS, "greet",
     "another user"},
};

TW_TEST_ROWS(an_obstacle_is_named, TW_COUNT(cases)) {
    if (strcmp(cases[row].injector_prefix, POWERLESS) == 0)
        tw_require_command(AS_NOBODY "true && " POWERLESS "true", "root");
    const struct tw_process target = tw_start_blocked(cases[row].target);
    assert_refused(tw_text("%s%s", cases[row].injector_prefix,
                           tw_injection(target.pid, cases[row].entry, 30000)),
                   cases[row].message);
    tw_assert_still_blocked(target);
}

TW_TEST(a_process_that_is_not_dumpable) {
    /* Root's own processes do not show it. The descriptors get nobody past closed folders. */
    const char *user = geteuid() == 0 ? AS_NOBODY : "";
    const struct tw_process target = tw_start_blocked(
        tw_text("%s/proc/self/fd/3 read undumpable 3<$(command -v inject_blocked)", user));
    assert_refused(tw_text("%s/proc/self/fd/3 %d /dev/null greet 100 3<$(command -v inject_driver)",
                           user, target.pid),
                   "not dumpable");
    tw_assert_still_blocked(target);
}

TW_TEST(a_filter_that_only_fails_perf_is_no_obstacle) {
    const struct tw_process target = tw_start_blocked("inject_blocked read no-perf");
    const struct tw_outcome injector = tw_run("%s", tw_injection(target.pid, "greet", 30000));
    if (tw_status_has(getpid(), "Seccomp:\t2") || tw_run("unshare --mount true").status != 0)
        tw_test_skip("CAP_SYS_ADMIN outside seccomp");
    TW_ASSERT_STATUS(injector, 0);
    ck_assert(tw_has_printed(target, "greeting 1"));
}

TW_TEST(no_such_process) {
    assert_refused(tw_injection(INT32_MAX, "greet", 100), "there is no process");
}

TW_TEST_ROWS(a_program_that_cannot_load_it, 2) {
    const char *program = row ? "inject_i386" : "inject_static";
    const struct tw_process target = tw_spawn("exec %s", program);
    TW_WAIT_UNTIL(tw_status_has(target.pid, program) || tw_status_has(target.pid, "State:\tZ"));
    if (tw_status_has(target.pid, "State:\tZ"))
        tw_test_skip("a kernel that runs i386 programs");
    assert_refused(tw_injection(target.pid, "greet", 100),
                   row ? "another architecture" : "statically linked");
}

TW_TEST(a_traced_process_names_its_tracer) {
    const struct tw_process target = tw_start_blocked("inject_blocked read");
    ck_assert_int_eq(ptrace(PTRACE_SEIZE, target.pid, 0, 0), 0);
    assert_refused(tw_injection(target.pid, "greet", 100),
                   tw_text("already being traced by inject_refusals (pid %d)", getpid()));
}

TW_TEST(a_stopped_process_stays_stopped) {
    const struct tw_process target = tw_start_blocked("inject_blocked read");
    kill(target.pid, SIGSTOP);
    TW_WAIT_UNTIL(tw_status_has(target.pid, "State:\tT"));
    assert_refused(tw_injection(target.pid, "greet", 100), "is stopped");
    ck_assert(tw_status_has(target.pid, "State:\tT"));
}

TW_TEST_ROWS(waiting_for_a_lock_or_halfway_through_a_write_is_no_safe_point, 2) {
    const struct tw_process target =
        tw_start_blocked(row ? "inject_blocked write" : "inject_blocked lock");
    assert_refused(tw_injection(target.pid, "greet", 50), "no safe point");
    ck_assert(tw_status_has(target.pid, "State:\tS") && tw_status_has(target.pid, "TracerPid:\t0"));
}

TW_TEST(dlopen_speaks_for_itself) {
    const struct tw_process target = tw_start_blocked("inject_blocked read");
    tw_run_ok("seq 1000 >text.so");
    assert_refused(tw_text("inject_driver %d text.so greet 30000", target.pid),
                   "invalid ELF header");
    tw_assert_still_blocked(target);
}
