/* tracewire-probes on this machine's own /proc, alone and beside Perfetto's programs. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "tests/procfs/rig.h"

#define CONFIG(process_stats, sys_stats)                                                           \
    "buffers { size_kb: 16384 } duration_ms: 250\n"                                                \
    "data_sources { config { name: 'linux.process_stats' process_stats_config { " process_stats    \
    " } } }\n"                                                                                     \
    "data_sources { config { name: 'linux.sys_stats' sys_stats_config { " sys_stats " } } }\n"     \
    "data_sources { config { name: 'linux.system_info' system_info_config { irq_names: true } } "  \
    "}\n"

static struct tw_process start_probes(const char *command) {
    const struct tw_process probes = tw_spawn("exec %s", command);
    TW_WAIT_UNTIL(strstr(tw_run_ok("tracewire status"), "linux.system_info"));
    return probes;
}

static void require_namespaces(void) {
    if (tw_run("unshare -rmpf --mount-proc true").status != 0)
        tw_test_skip("mount and pid namespaces");
}

/* A stopped process, whose figures stay as they are: it has touched 24 MiB of shared memory. */
static pid_t start_subject(void) {
    const pid_t pid = fork();
    if (pid == 0) {
        prctl(PR_SET_NAME, "subject");
        tw_write_file("/proc/self/oom_score_adj", "777");
        dup2(open("/dev/zero", O_RDONLY), 70);
        memset(mmap(NULL, 24 * TW_MIB, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0),
               1, 24 * TW_MIB);
        raise(SIGSTOP);
        _exit(0);
    }
    waitpid(pid, NULL, WUNTRACED);
    return pid;
}

TW_TEST(a_process_has_its_known_figures) {
    const pid_t subject = start_subject();
    const struct tw_process daemon = tw_start_daemon("");
    const struct tw_process probes = start_probes("tracewire-probes");
    tw_write_file(
        "config",
        CONFIG("proc_stats_poll_ms: 60000 resolve_process_fds: true scan_smaps_rollup: true",
               "meminfo_period_ms: 60000 meminfo_counters: MEMINFO_MEM_TOTAL"));
    tw_run_ok("tracewire record -c config -o trace");
    TW_ASSERT_STATUS(tw_signal_and_wait(probes, SIGTERM), 0);
    tw_stop_daemon(daemon);
    kill(subject, SIGKILL);

    const char *const figures = tw_show_entries(9, 1, subject);
    ck_assert_uint_eq(tw_count_in(figures, "\n"), 1);
    TW_ASSERT_CONTAINS(figures, " 10=777 ");
    TW_ASSERT_CONTAINS(figures, " 20=24576 ");
    TW_ASSERT_CONTAINS(figures, " 15={1=70 2=/dev/zero}");
    ck_assert_str_eq(tw_show_entries(7, 1, 0),
                     tw_run_ok("awk '/^MemTotal/ { print \"1=1 2=\" $2 }' /proc/meminfo"));
}

TW_TEST(what_cannot_be_recorded_is_said_once_and_the_rest_goes_on) {
    require_namespaces();
    const struct tw_process daemon = tw_start_daemon("");
    const struct tw_process probes =
        start_probes("unshare -rm sh -c 'mount -t tmpfs none /sys && exec tracewire-probes'");
    tw_write_file(
        "config",
        CONFIG("record_process_dmabuf_rss: true",
               "cpufreq_period_ms: 10 stat_period_ms: 1 vmstat_counters: VMSTAT_PGFAULT"));
    const char *const said = TW_ASSERT_STATUS(tw_run("tracewire record -c config -o trace"), 0).err;
    TW_ASSERT_STATUS(tw_signal_and_wait(probes, SIGTERM), 0);
    tw_stop_daemon(daemon);
    ck_assert_uint_eq(tw_count_in(said, "cpufreq_period_ms records nothing"), 1);
    TW_ASSERT_CONTAINS(said, "it needs a cpufreq driver");
    TW_ASSERT_CONTAINS(said, "stat_period_ms is 1, below the shortest period");
    TW_ASSERT_CONTAINS(said, "set vmstat_period_ms");
    TW_ASSERT_CONTAINS(said, "record_process_dmabuf_rss is not honoured");
    ck_assert_uint_gt(tw_count_packets("trace", 7), 1);
}

TW_TEST(hidden_processes_are_explained) {
    if (geteuid() != 0 || tw_run("unshare -m true").status != 0)
        tw_test_skip("root, to mount /proc with hidepid");
    const struct tw_process daemon = tw_start_daemon("");
    const struct tw_process probes =
        start_probes("unshare -m sh -c 'mount -t proc -o hidepid=2,gid=4242 proc /proc && "
                     "exec setpriv --bounding-set -all tracewire-probes'");
    tw_write_file("config", CONFIG("scan_all_processes_on_start: true", "stat_period_ms: 1000"));
    TW_ASSERT_SAYS("tracewire record -c config -o trace", 0, "/proc is mounted with hidepid");
    tw_signal_and_wait(probes, SIGTERM);
    tw_stop_daemon(daemon);
    TW_ASSERT_CONTAINS(tw_show_entries(2, 1, probes.pid), "3=tracewire-probes");
}

/* The subject and its counters, the system's counters by name, and those that do not move.
 * traced_probes keeps a size in 32 bits of KiB, which a sanitizer's address space overflows. */
static const char *record_and_summarise(const char *command, pid_t subject) {
    const struct tw_process daemon = tw_start_traced();
    const struct tw_process probes = start_probes(command);
    tw_run_ok("tracewire record -c config -o trace");
    tw_signal_and_wait(probes, SIGTERM);
    tw_signal_and_wait(daemon, SIGTERM);
    return tw_query_clean(
        "trace",
        tw_text(
            "SELECT printf('%%s|%%d|%%d|%%d', p.cmdline, p.uid, p.start_ts, q.pid)"
            " FROM thread t JOIN process p USING (upid) JOIN process q ON q.upid = p.parent_upid"
            " WHERE tid = %d UNION SELECT name || '=' || (value %% (1 << 42)) FROM counter"
            " JOIN process_counter_track t ON t.id = track_id"
            " WHERE upid IN (SELECT upid FROM process WHERE pid = %d)"
            " UNION SELECT name FROM counter_track WHERE id NOT IN (SELECT id FROM "
            "process_counter_track)"
            " UNION SELECT name || '=' || value FROM counter JOIN track t ON t.id = track_id"
            " WHERE name IN ('MemTotal', 'CommitLimit', 'VmallocTotal')"
            " UNION SELECT 'cpu ' || cpu || ' ' || capacity FROM cpu ORDER BY 1",
            subject, subject));
}

TW_TEST(perfettos_reader_finds_what_it_does_with_traced_probes) {
    tw_require_perfetto();
    require_namespaces();
    if (!tw_has_reader())
        return;
    const pid_t subject = start_subject();
    tw_write_file(
        "config",
        CONFIG("scan_all_processes_on_start: true record_thread_names: true "
               "proc_stats_poll_ms: 100 record_process_age: true record_process_runtime: true",
               "meminfo_period_ms: 50 vmstat_period_ms: 50 stat_period_ms: 50 "
               "psi_period_ms: 50 diskstat_period_ms: 50 buddyinfo_period_ms: 50"));
    /* It resets the machine's ftrace when it starts, so it runs where there is no tracefs to see.
     */
    const char *const theirs = record_and_summarise(
        "unshare -rm sh -c 'mount -t tmpfs none /sys/kernel && exec traced_probes'", subject);
    const char *const their_interrupts = tw_show_entries(130, 1, 0);
    const char *const ours = record_and_summarise("unshare -rm tracewire-probes", subject);
    kill(subject, SIGKILL);
    TW_ASSERT_CONTAINS(ours, "procfs_program|");
    /* traced_probes leaves main threads unnamed, so that is not compared. */
    TW_ASSERT_CONTAINS(tw_show_entries(2, 2, subject), " 2=subject ");
    TW_ASSERT_CONTAINS(ours, "oom_score_adj=777");
    TW_ASSERT_CONTAINS(ours, "MemTotal=");
    tw_write_file("theirs", theirs);
    tw_write_file("ours", ours);
    ck_assert_str_eq(tw_run("diff theirs ours").out, "");
    ck_assert_uint_eq(tw_count_in(tw_show_entries(130, 1, 0), "\n"),
                      tw_count_in(their_interrupts, "\n"));
}
