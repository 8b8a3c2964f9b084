/* The units and sample configs in deploy/, tried as far as they can be without starting a unit. */
#include <glob.h>
#include <sys/mount.h>

#include "tests/ftrace/rig.h"
#include "tests/profile/rig.h"

#define UNITS TW_SOURCE_DIR "/deploy/systemd"
#define CONFIGS TW_SOURCE_DIR "/deploy/configs"
#define AS_NOBODY "setpriv --reuid 65534 --regid 65534 --clear-groups"

/* Fields of TracePacket. */
enum {
    SYS_STATS = 7,
    PROCESS_STATS = 9,
    PERF_SAMPLE = 66,
};

static void require_program(const char *name) {
    if (tw_run("command -v %s", name).status != 0)
        tw_test_skip(name);
}

TW_TEST(systemd_finds_no_fault_in_the_units) {
    require_program("systemd-analyze");
    static const char verify[] =
        "systemd-analyze verify --recursive-errors=no --man=no ./*.service ./*.socket";
    tw_run_ok("cp " UNITS "/*.service " UNITS "/*.socket . &&"
              "sed -i -E 's,^ExecStart=([a-z-]+),ExecStart=\"" TW_BUILD_DIR
              "/bin/\\1\",' *.service");
    ck_assert_str_eq(TW_ASSERT_STATUS(tw_run("%s", verify), 0).err, "");
    /* systemd's scale runs from 0 to 100, and a unit with no hardening has 96. */
    tw_run_ok("systemd-analyze security --offline=yes --threshold=40 ./*.service");

    tw_run_ok("sed -i s/ProtectSystem/ProtectSistem/ tracewired.service");
    TW_ASSERT_SAYS(verify, 1, "ProtectSistem");
}

TW_TEST(every_user_and_group_in_the_units_is_declared) {
    require_program("systemd-sysusers");
    const char *made =
        TW_ASSERT_STATUS(tw_run("mkdir etc && systemd-sysusers --dry-run --root=$PWD - <" UNITS
                                "/tracewire.sysusers"),
                         0)
            .err;
    char *names = tw_test_keep(
        strdup(tw_run_ok("sed -nE 's/^(User|SocketGroup|SupplementaryGroups)=//p' " UNITS "/*")));
    ck_assert_str_ne(names, "");
    for (const char *name; (name = strsep(&names, "\n")) && *name;)
        TW_ASSERT_CONTAINS(made, tw_text("Creating group '%s'", name));
}

/* With the unit's capabilities and no others, and with /sys and /proc/sys read-only. */
static struct tw_process start_confined_probes(void) {
    tw_require_tracefs();
    tw_require_sampling();
    const char *granted =
        tw_run_ok("sed -n 's/^CapabilityBoundingSet=//p' " UNITS "/tracewire-probes.service |"
                  "sed -E 's/ ?CAP_/,+/g' | tr -d '\\n' | tr A-Z a-z");
    ck_assert_int_eq(mount("/proc/sys", "/proc/sys", NULL, MS_BIND, NULL), 0);
    ck_assert_int_eq(mount(NULL, "/proc/sys", NULL, MS_REMOUNT | MS_BIND | MS_RDONLY, NULL), 0);
    ck_assert_int_eq(mount(NULL, "/sys", NULL, MS_REMOUNT | MS_BIND | MS_RDONLY, NULL), 0);
    return tw_start_probes(tw_text("setpriv --no-new-privs --bounding-set=-all%s", granted));
}

/* Another user's, from a file that only that user may read. */
static struct tw_process start_private_program(void) {
    tw_run_ok("install -o 65534 -m 500 $(command -v profile_work) work");
    const struct tw_process work =
        tw_spawn("exec " AS_NOBODY " /proc/self/fd/5 60000 0 wait 5<work");
    TW_WAIT_UNTIL(tw_has_printed(work, "ready"));
    return work;
}

/* Starts a sample config as it is, but for sampling that process alone. */
static void start_sample(const char *name, pid_t pid) {
    tw_run_ok("sed -e s/cmd:my-server/pid:%d/ -e /^duration_ms/d " CONFIGS "/%s.cfg >cfg &&"
              "tracewire start %s -c cfg",
              pid, name, name);
}

static bool has_samples(const char *name) {
    tw_run_ok("tracewire snapshot %s -o so-far", name);
    return tw_count_packets("so-far", PERF_SAMPLE) > 0;
}

static void stop_sample(const char *name) {
    const char *said = TW_ASSERT_STATUS(tw_run("tracewire stop %s -o %s", name, name), 0).err;
    ck_assert_msg(!strstr(said, "forbidden") && !strstr(said, "CAP_") && !strstr(said, "no names"),
                  "%s", said);
}

TW_TEST(the_probes_serve_the_samples_with_what_their_unit_grants) {
    const struct tw_process daemon = tw_start_daemon("");
    const struct tw_process probes = start_confined_probes();
    const struct tw_process work = start_private_program();
    const struct tw_process sleeper =
        tw_spawn("exec " AS_NOBODY " sh -c 'while sleep 0.03; do :; done'");
    static const char *const names[] = {"stalls", "cpu-profile", "scheduling", "memory"};
    for (size_t i = 0; i < TW_COUNT(names); i++)
        start_sample(names[i], i == 0 ? sleeper.pid : work.pid);
    TW_WAIT_UNTIL(has_samples("stalls"));
    kill(work.pid, SIGUSR1);
    TW_WAIT_UNTIL(tw_run("test $(cut -d' ' -f14 /proc/%d/stat) -ge 10", work.pid).status == 0);
    for (size_t i = 0; i < TW_COUNT(names); i++)
        stop_sample(names[i]);

    ck_assert(tw_samples_under(tw_profile_of("cpu-profile"), "three_parts") > 0);
    ck_assert_uint_gt(tw_count_packets("stalls", PERF_SAMPLE), 0);
    ck_assert_uint_gt(tw_scan("scheduling", "")->n_by_field[TW_SCAN_SCHED_SWITCH], 0);
    ck_assert_uint_gt(tw_count_packets("memory", SYS_STATS), 0);
    ck_assert_uint_gt(tw_count_packets("memory", PROCESS_STATS), 0);
    tw_signal_and_wait(sleeper, SIGKILL);
    tw_signal_and_wait(work, SIGKILL);
    tw_stop_probes(probes);
    tw_stop_daemon(daemon);
}

TW_TEST(the_samples_for_programs_record_their_events) {
    const struct tw_process daemon = tw_start_daemon("");
    static const char *const names[] = {"track-events", "flight-recorder", "continuous"};
    for (size_t i = 0; i < TW_COUNT(names); i++)
        start_sample(names[i], 0);
    tw_run_ok("cli_emit 100 && tracewire trigger slow-request");
    for (size_t i = 0; i < TW_COUNT(names); i++) {
        stop_sample(names[i]);
        ck_assert_uint_eq(tw_run_report(names[i]).events, 100);
    }
    TW_WAIT_UNTIL(strstr(tw_run_ok("tracewire sessions show 2 --json"), "\"snapshot\""));
    tw_stop_daemon(daemon);
}

TW_TEST(no_sample_draws_a_warning) {
    glob_t files;
    ck_assert_int_eq(glob(CONFIGS "/*.cfg", 0, NULL, &files), 0);
    for (size_t i = 0; i < files.gl_pathc; i++)
        ck_assert_str_eq(
            TW_ASSERT_STATUS(tw_run("tracewire config check '%s'", files.gl_pathv[i]), 0).err, "");
    globfree(&files);
}

TW_TEST(a_rotation_is_checked_without_a_catalog) {
    tw_run_ok("sed s/102400/1/ " CONFIGS "/continuous.cfg >tiny &&"
              "sed '$aenable_extra_guardrails: true duration_ms: 1000' " CONFIGS
              "/continuous.cfg >guarded");
    TW_ASSERT_SAYS("tracewire config check tiny", 1, "too little for a trace");
    TW_ASSERT_SAYS("tracewire config check guarded", 0, "enable_extra_guardrails is not checked");
    tw_run_ok("test ! -e state");
}
