/* `tracewire doctor`, on machines that the tests break in private. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "tests/ftrace/rig.h"

static const char *examine(const char *prefix, int status) {
    return TW_ASSERT_STATUS(tw_run("%s tracewire doctor", prefix), status).out;
}

TW_TEST(no_daemon_is_a_limit_and_nothing_is_changed) {
    tw_run_ok("mkdir home");
    const char *said = examine("cd home && HOME=$PWD", 0);
    TW_ASSERT_CONTAINS(said, "limited  consumer socket  no daemon is listening at ");
    TW_ASSERT_CONTAINS(said, "fix: start tracewired, or set PERFETTO_CONSUMER_SOCK_NAME");
    TW_ASSERT_CONTAINS(said, "ok       state folder ");
    tw_run_ok("rmdir home && test ! -e state");

    json_auto_t *report = tw_run_json("tracewire doctor --json");
    const json_t *checks = json_object_get(report, "checks");
    ck_assert_uint_eq(json_array_size(checks), 8);
    for (size_t i = 0; i < json_array_size(checks); i++) {
        const json_t *check = json_array_get(checks, i);
        const bool is_ok = strcmp(json_string_value(json_object_get(check, "verdict")), "ok") == 0;
        ck_assert(is_ok == json_is_null(json_object_get(check, "fix")));
    }
}

TW_TEST(it_finds_the_daemon_and_its_probes) {
    const struct tw_process daemon = tw_start_daemon("");
    const char *said = examine("", 0);
    TW_ASSERT_CONTAINS(said, "ok       consumer socket  tracewire");
    TW_ASSERT_CONTAINS(said, "ok       producer socket ");
    TW_ASSERT_CONTAINS(said, "limited  probes           tracewire-probes is not connected");
    const struct tw_process probes = tw_start_probes("");
    TW_ASSERT_CONTAINS(examine("", 0), "ok       probes ");
    tw_stop_probes(probes);
    ck_assert_ptr_null(strstr(tw_stop_daemon(daemon), "warning"));
}

static const struct {
    const char *environment;
    int status;
    const char *finding;
} mistakes[] = {
    {"PERFETTO_PRODUCER_SOCK_NAME='else\033where'", 1, "else\\x1bwhere, so programs cannot reach"},
    {"PERFETTO_PRODUCER_SOCK_NAME=elsewhere", 1, "fix: set PERFETTO_PRODUCER_SOCK_NAME to the "},
    {"PERFETTO_CONSUMER_SOCK_NAME=", 1, "broken   consumer socket  cannot use ''"},
    {"PERFETTO_CONSUMER_SOCK_NAME=producer.sock", 1, "names its consumer socket"},
    {"PERFETTO_PRODUCER_SOCK_NAME=127.0.0.1:0", 0, "is a network address, which was not tried"},
    {"TRACEWIRE_STATE_DIR=/dev/null/state", 0, "in /dev/null/state: Not a directory"},
};

TW_TEST_ROWS(it_names_a_mistake_in_the_environment, TW_COUNT(mistakes)) {
    const struct tw_process daemon = tw_start_daemon("");
    TW_ASSERT_CONTAINS(examine(mistakes[row].environment, mistakes[row].status),
                       mistakes[row].finding);
    tw_stop_daemon(daemon);
}

TW_TEST(it_tells_a_closed_socket_from_a_missing_one) {
    const struct tw_process daemon = tw_start_daemon("");
    tw_run_ok("chmod 0 consumer.sock");
    const char *said = examine(geteuid() == 0 ? "setpriv --bounding-set=-all" : "", 0);
    TW_ASSERT_CONTAINS(said, "consumer.sock is closed to user");
    TW_ASSERT_CONTAINS(said, "--consumer-group");
    tw_stop_daemon(daemon);
}

TW_TEST(it_follows_the_state_of_tracefs) {
    tw_hide_tracefs();
    TW_ASSERT_CONTAINS(examine("", 0), "fix: run `sudo mount -t tracefs nodev " TW_TRACEFS "`");
    tw_require_tracefs();
    TW_ASSERT_CONTAINS(examine("", 0), "can record kernel events through " TW_TRACEFS);
    ck_assert_int_eq(mount(NULL, TW_TRACEFS, NULL, MS_REMOUNT | MS_BIND | MS_RDONLY, NULL), 0);
    TW_ASSERT_CONTAINS(examine("", 0), TW_TRACEFS " is read-only");
}

TW_TEST(it_offers_the_faster_clock_source) {
    tw_hide_tracefs(); /* for the mount namespace */
    tw_run_ok("cd /sys/devices/system/clocksource && mount -t tmpfs none clocksource0");
    static const char choose[] =
        "cd /sys/devices/system/clocksource/clocksource0 &&"
        "echo 'hpet tsc ' >available_clocksource && echo >current_clocksource";
    tw_run_ok("%s hpet", choose);
    const char *said = examine("", 0);
    TW_ASSERT_CONTAINS(said, "limited  clock source     hpet, so each event calls clock_gettime");
    TW_ASSERT_CONTAINS(said, "fix: run `echo tsc | sudo tee ");
    tw_run_ok("%s tsc", choose);
    TW_ASSERT_CONTAINS(examine("", 0), "ok       clock source     tsc");
}

/* As a container's filter does. */
static void forbid(unsigned call) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    ck_assert_int_eq(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    ck_assert_int_eq(
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){TW_COUNT(rules), rules}),
        0);
}

TW_TEST(it_tries_perf_and_ptrace_rather_than_trusting_their_settings) {
    /* LeakSanitizer needs ptrace as a process ends, so the filter stays in a child. */
    const pid_t child = fork();
    if (child == 0) {
        forbid(SYS_perf_event_open);
        forbid(SYS_ptrace);
        execlp("sh", "sh", "-c", "ASAN_OPTIONS=detect_leaks=0 tracewire doctor >said", NULL);
        _exit(EXIT_FAILURE);
    }
    TW_ASSERT_STATUS(tw_wait((struct tw_process){child, "/dev/null", "/dev/null"}), 0);
    const char *said = tw_read_file("said", NULL);
    TW_ASSERT_CONTAINS(said, "limited  perf             perf_event_open fails");
    TW_ASSERT_CONTAINS(said, "fix: allow the call in the seccomp filter");
    TW_ASSERT_CONTAINS(said, "limited  ptrace ");
}
