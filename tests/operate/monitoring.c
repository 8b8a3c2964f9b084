/* What an operator watches: the log, and the counters. */
#include "tests/cli/rig.h"
#include "tests/support/report.h"

/* ---- The log ---- */

/* Of a daemon that has something to say at each level. */
static const char *log_under(const char *environment) {
    tw_run_ok("mkdir configs && echo 'buffers { size_kb: 0100 }' >configs/odd.cfg &&"
              "echo 'nonsense: 1' >configs/bad.cfg && ln -s configs 'two\nlines\033[2J'");
    const struct tw_process daemon = tw_spawn("%s exec tracewired --config-dir two*", environment);
    TW_WAIT_UNTIL(tw_run("tracewire status").status == 0);
    const char *log = tw_stop_daemon(daemon);
    tw_write_file("log", log);
    return log;
}

static const struct {
    const char *environment, *prefixes;
} logs[] = {
    {"", "tracewired: error:\ntracewired: info:\ntracewired: warning:\n"},
    {"TRACEWIRE_LOG_LEVEL=Warning", "tracewired: error:\ntracewired: warning:\n"},
    {"TRACEWIRE_LOG_LEVEL=error JOURNAL_STREAM=1:1", "tracewired: error:\n"},
    {"JOURNAL_STREAM=$(stat -Lc %d:%i /proc/self/fd/2)", "<3>error:\n<4>warning:\n<6>info:\n"},
};

TW_TEST_ROWS(each_message_is_one_line_with_a_level, TW_COUNT(logs)) {
    const char *log = log_under(logs[row].environment);
    ck_assert_str_eq(tw_run_ok("sed -E 's/(error|warning|info): .*/\\1:/' log | LC_ALL=C sort -u"),
                     logs[row].prefixes);
    TW_ASSERT_CONTAINS(log, "bad.cfg:1:1: unknown field 'nonsense'");
    ck_assert_ptr_null(strchr(log, '\033'));
}

TW_TEST(a_mistyped_level_hides_nothing) {
    const char *log = log_under("TRACEWIRE_LOG_LEVEL=loud");
    TW_ASSERT_CONTAINS(log, "ignoring TRACEWIRE_LOG_LEVEL=loud; use error, warning or info\n");
    TW_ASSERT_CONTAINS(log, "tracewired: info: listening on ");
}

/* ---- The counters ---- */

/* Checks each line against the format's grammar, and that each sample follows its own TYPE. */
static const char *scrape(void) {
    tw_run_ok("tracewire status --prometheus >metrics");
    tw_write_file("grammar", "^# HELP [a-z_]+ [^\\]+$\n"
                             "^# TYPE ([a-z_]+_total counter|[a-z_]+ gauge)$\n"
                             "^[a-z_]+(\\{([a-z]+=\"([^\"\\]|\\\\[\"\\n])*\",?)+\\})? [0-9]+$\n");
    ck_assert_str_eq(tw_run("LC_ALL=C.UTF-8 grep -aEvf grammar metrics").out, "");
    ck_assert_str_eq(tw_run_ok("awk -F '[ {]' '$2 == \"TYPE\" { if (seen[name = $3]++) print } "
                               "!/^#/ && $1 != name' metrics"),
                     "");
    return tw_read_file("metrics", NULL);
}

static uint64_t value_of(const char *metrics, const char *name) {
    const char *start = tw_text("\ntracewire_%s ", name);
    TW_ASSERT_CONTAINS(metrics, start);
    return strtoull(strstr(metrics, start) + strlen(start), NULL, 10);
}

TW_TEST(totals_agree_with_the_trace_and_outlast_their_session) {
    const struct tw_process daemon = tw_start_daemon("");
    tw_run_ok("tracewire start small -b 64kb");
    const struct tw_process first = tw_start_emitter(0);
    tw_run_ok("TRACEWIRE_SHM_SIZE=256kb cli_emit 200000");
    tw_await_producers(1);
    tw_run_ok("tracewire snapshot small -o copy");

    const char *during = scrape();
    ck_assert_uint_eq(value_of(during, "producers"), 1);
    ck_assert_uint_eq(value_of(during, "producers_seen_total"), 2);
    ck_assert_uint_eq(value_of(during, "sessions_seen_total"), 1);
    ck_assert_uint_eq(value_of(during, "sessions_recording"), 1);
    ck_assert_uint_gt(value_of(during, "written_bytes_total"), 64 * TW_KIB);
    ck_assert_uint_gt(value_of(during, "lost_chunks_total"), 0);
    ck_assert_uint_eq(value_of(during, "written_bytes_total"),
                      value_of(during, "session_written_bytes_total{id=\"1\",name=\"small\"}"));

    tw_signal_and_wait(first, SIGTERM);
    tw_run_ok("tracewire stop small -o trace");
    TW_WAIT_UNTIL(value_of(scrape(), "sessions") == 0);
    const char *after = scrape();
    ck_assert_uint_eq(value_of(after, "buffer_bytes"), 0);
    ck_assert_uint_eq(value_of(after, "written_bytes_total"),
                      value_of(during, "written_bytes_total"));
    ck_assert_uint_eq(value_of(after, "dropped_events_total"), tw_run_report("trace").lost_events);
    tw_stop_daemon(daemon);
}

TW_TEST(a_name_stays_inside_its_label) {
    tw_run_ok("mkdir configs && echo wrong >configs/bad.cfg");
    tw_write_file("configs/odd.cfg",
                  "unique_session_name: 'a\"} 1\\nb\\\\\\377' buffers { size_kb: 64 }");
    const struct tw_process daemon = tw_start_daemon("--config-dir configs");
    const char *metrics = scrape();
    TW_ASSERT_CONTAINS(metrics, "{id=\"1\",name=\"a\\\"} 1\\\\x0ab\\\\\\\\xff\"} 0\n");
    ck_assert_uint_eq(value_of(metrics, "buffer_bytes"), 64 * TW_KIB);
    ck_assert_uint_eq(value_of(metrics, "log_errors_total"), 1);
    tw_stop_daemon(daemon);
}

TW_TEST(lines_that_come_too_fast_are_counted) {
    tw_run_ok("mkdir configs && for i in $(seq 200); do echo wrong >configs/$i.cfg; done");
    const struct tw_process daemon = tw_start_daemon("--config-dir configs");
    const char *metrics = scrape();
    ck_assert_uint_eq(value_of(metrics, "log_errors_total"), 200);
    const uint64_t n_written = strtoull(tw_run_ok("grep -c error: %s", daemon.err_path), NULL, 10);
    ck_assert_uint_eq(n_written + value_of(metrics, "log_dropped_lines_total"), 200);
    tw_stop_daemon(daemon);
}

TW_TEST(perfettos_service_gets_no_invented_zeros) {
    const struct tw_process traced = tw_start_traced();
    const char *metrics = scrape();
    ck_assert_uint_eq(value_of(metrics, "sessions"), 0);
    ck_assert_ptr_null(strstr(metrics, "_total"));
    tw_signal_and_wait(traced, SIGTERM);
}

TW_TEST(a_failed_scrape_prints_nothing) {
    ck_assert_str_eq(TW_ASSERT_STATUS(tw_run("tracewire status --prometheus"), 1).out, "");
    TW_ASSERT_SAYS("tracewire status --prometheus --json", 2, "either --json or --prometheus");
}
