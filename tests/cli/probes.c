/* Perfetto's traced_probes as the producer, recording process and system statistics. */
#include "tests/cli/rig.h"

#define STATISTICS_CONFIG                                                                          \
    "buffers { size_kb: 8192 }\n"                                                                  \
    "data_sources { config { name: \"linux.process_stats\"\n"                                      \
    "  process_stats_config { scan_all_processes_on_start: true } } }\n"                           \
    "data_sources { config { name: \"linux.sys_stats\"\n"                                          \
    "  sys_stats_config { meminfo_period_ms: 20 } } }\n"

enum {
    PACKET_SYS_STATS = 7,
    PACKET_PROCESS_TREE = 2,
};

/* It resets the machine's ftrace when it starts, so it runs where there is no tracefs to see. */
static struct tw_process start_probes(void) {
    tw_require_perfetto();
    if (tw_run("unshare -rm true").status != 0)
        tw_test_skip("a mount namespace");
    const struct tw_process probes =
        tw_spawn("exec unshare -rm sh -c 'mount -t tmpfs none /sys/kernel && exec traced_probes'");
    TW_WAIT_UNTIL(strstr(tw_run_ok("tracewire status"), "linux.sys_stats") &&
                  strstr(tw_run_ok("tracewire status"), "linux.process_stats"));
    return probes;
}

static const char *const consumers[] = {"tracewire record", "perfetto --txt"};

TW_TEST_ROWS(statistics_are_recorded_through_our_daemon, TW_COUNT(consumers)) {
    const struct tw_process daemon = tw_start_daemon("");
    const struct tw_process probes = start_probes();
    tw_write_file("config", STATISTICS_CONFIG "duration_ms: 500");
    tw_run_ok("%s -c config -o trace", consumers[row]);
    tw_signal_and_wait(probes, SIGTERM);
    tw_stop_daemon(daemon);

    const size_t n_samples = tw_count_packets("trace", PACKET_SYS_STATS);
    ck_assert_uint_gt(n_samples, 0);
    ck_assert_uint_gt(tw_count_packets("trace", PACKET_PROCESS_TREE), 0);
    tw_run_ok("tracewire report trace");
    if (!tw_has_reader())
        return;
    const char *sql = tw_text("SELECT (SELECT count(*) FROM process WHERE pid = %d AND"
                              " name LIKE '%%tracewired'), count(*) FROM counter"
                              " JOIN track ON track.id = track_id WHERE name = 'MemTotal'",
                              daemon.pid);
    ck_assert_str_eq(tw_query_clean("trace", sql), tw_text("1,%zu", n_samples));
}

TW_TEST_ROWS(a_misspelt_data_source_gets_the_nearest_registered_name, 2) {
    const struct tw_process daemon = row ? tw_start_traced() : tw_start_daemon("");
    const struct tw_process probes = start_probes();
    static const char misspelt[] = "data_sources { config { name: 'linux.sysfs_powr' } }";
    static const char hint[] = "'linux.sysfs_powr'; did you mean 'linux.sysfs_power'?";

    tw_write_file("config", tw_text("buffers { size_kb: 64 } %s", misspelt));
    const struct tw_outcome alone = tw_run("tracewire record -c config -t 10ms -o trace");
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(alone, 1).err, hint);
    TW_ASSERT_CONTAINS(alone.err, "no requested data source ever ran");

    tw_write_file("config", tw_text(STATISTICS_CONFIG "%s", misspelt));
    const struct tw_outcome among_others =
        tw_signal_and_wait(tw_start_recording("-c config -o trace"), SIGINT);
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(among_others, 0).err, hint);
    tw_signal_and_wait(probes, SIGTERM);
    tw_signal_and_wait(daemon, SIGTERM);
}
