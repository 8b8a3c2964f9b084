/* What scripts do with Perfetto's own command line, against our daemon. */
#include <signal.h>
#include <string.h>

#include "tests/support/daemon.h"
#include "tests/support/perfetto.h"
#include "tests/support/report.h"

static struct tw_process begin(const char *more_config) {
    tw_require_perfetto();
    tw_write_file("config", tw_text("buffers { size_kb: 1024 }\n"
                                    "data_sources { config { name: \"track_event\" } }\n%s\n",
                                    more_config));
    return tw_start_daemon("");
}

static struct tw_process start_recorder(void) {
    const struct tw_process recorder =
        tw_spawn("exec perfetto --txt -c config -o trace --notify-fd 3 3>started");
    TW_WAIT_UNTIL(tw_run("test -s started").status == 0);
    return recorder;
}

static void assert_slices(const char *trace, uint64_t count) {
    ck_assert_uint_eq(tw_run_report(trace).events, 2 * count);
}

static const char *const outputs[] = {
    "",
    "compression_type: COMPRESSION_TYPE_DEFLATE",
    "write_into_file: true file_write_period_ms: 100",
};

TW_TEST_ROWS(it_records_until_interrupted, TW_COUNT(outputs)) {
    const struct tw_process daemon = begin(outputs[row]);
    const struct tw_process recorder = start_recorder();
    tw_run_ok("sdk-workload slices 5000");
    TW_ASSERT_STATUS(tw_signal_and_wait(recorder, SIGINT), 0);
    tw_stop_daemon(daemon);
    assert_slices("trace", 5000);
    if (tw_has_reader())
        ck_assert_str_eq(tw_query_clean("trace", "SELECT count(*) FROM slice"), "5000");
}

TW_TEST(it_detaches_is_listed_and_stops_later) {
    const struct tw_process daemon = begin("write_into_file: true unique_session_name: \"kept\"");
    tw_run_ok("perfetto --txt -c config -o trace --detach key");
    tw_run_ok("sdk-workload slices 100");
    tw_run_ok("perfetto --is_detached key");
    TW_ASSERT_CONTAINS(tw_run_ok("perfetto --query"), "kept");
    tw_run_ok("perfetto --attach key --stop");
    TW_ASSERT_STATUS(tw_run("perfetto --is_detached key"), 2);
    tw_stop_daemon(daemon);
    assert_slices("trace", 100);
}

TW_TEST_ROWS(it_clones_a_running_session_by_name, TW_COUNT(outputs)) {
    const struct tw_process daemon =
        begin(tw_text("unique_session_name: \"live\" %s", outputs[row]));
    const struct tw_process recorder = start_recorder();
    tw_run_ok("sdk-workload slices 10 && perfetto --clone-by-name live -o clone");
    tw_run_ok("sdk-workload slices 5");
    TW_ASSERT_STATUS(tw_signal_and_wait(recorder, SIGINT), 0);
    tw_stop_daemon(daemon);
    assert_slices("clone", 10);
    assert_slices("trace", 15);
}

TW_TEST_ROWS(its_trigger_stops_or_snapshots_its_session, 2) {
    const struct tw_process daemon =
        begin(tw_text("trigger_config { trigger_mode: %s trigger_timeout_ms: 600000\n"
                      "  triggers { name: \"now\" } }",
                      row ? "CLONE_SNAPSHOT" : "STOP_TRACING"));
    const struct tw_process recorder = start_recorder();
    tw_run_ok("sdk-workload slices 7");
    tw_run_ok("echo 'activate_triggers: \"now\"' | perfetto --txt -c -");
    if (row) {
        TW_WAIT_UNTIL(tw_has_printed(recorder, "into trace.0"));
        kill(recorder.pid, SIGINT);
    }
    TW_ASSERT_STATUS(tw_wait(recorder), 0);
    tw_stop_daemon(daemon);
    assert_slices(row ? "trace.0" : "trace", 7);
}
