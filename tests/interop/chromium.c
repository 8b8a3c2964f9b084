/* Chromium, a real multi-process program on Perfetto's C++ SDK, recorded by Perfetto's command line
 * through either service. The page does a fixed amount of work, so the traces can be compared. */
#include <signal.h>
#include <string.h>

#include "tests/export/checks.h"
#include "tests/support/daemon.h"
#include "tests/support/perfetto.h"
#include "tests/support/report.h"

enum {
    N_TASKS = 3000
};

/* It waits for go.js to appear, and then runs the tasks that it is told to. */
static const char page[] =
    "<body><script>\n"
    "function run(left) {\n"
    "  const channel = new MessageChannel();\n"
    "  channel.port1.onmessage = () => {\n"
    "    performance.mark('task');\n"
    "    if (--left) channel.port2.postMessage(0); else console.log('page is done');\n"
    "  };\n"
    "  channel.port2.postMessage(0);\n"
    "}\n"
    "function look() {\n"
    "  const script = document.createElement('script');\n"
    "  script.src = 'go.js?' + Date.now();\n"
    "  script.onerror = () => setTimeout(look, 100);\n"
    "  document.body.append(script);\n"
    "}\n"
    "look();\n"
    "console.log('page is ready');\n"
    "</script>";

static long count_lines(const char *command, const char *pattern) {
    return strtol(tw_run("%s | grep -cE '%s'", command, pattern).out, NULL, 10);
}

/* Zygotes only wait to fork, and the crash handler is not traced. */
static bool have_all_connected(void) {
    const long n_children = count_lines(tw_text("ps -o pgid=,args= -e | grep '^ *%d '", getpgrp()),
                                        "type=(renderer|utility|gpu)[^|]");
    return count_lines("perfetto --query", "^track_event ") > n_children;
}

static struct tw_process start_chromium(void) {
    tw_write_file("page.html", page);
    const struct tw_process chromium = tw_spawn(
        "rm -f go.js; mkfifo -m 600 pipe$$; HOME=$PWD TMPDIR=$PWD exec chromium --headless "
        "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync --host-resolver-rules='MAP * ~NOTFOUND' "
        "--enable-features=EnablePerfettoSystemTracing --enable-logging=stderr "
        "--user-data-dir=profile$$ --remote-debugging-pipe %s \"file://$PWD/page.html\" "
        "3<>pipe$$ 4>/dev/null",
        geteuid() == 0 ? "--no-sandbox" : "");
    TW_WAIT_UNTIL(tw_has_printed(chromium, "page is ready"));
    TW_WAIT_UNTIL(have_all_connected());
    return chromium;
}

static void record(struct tw_process service, const char *trace, const char *buffer_kb,
                   int n_tasks) {
    const struct tw_process chromium = start_chromium();
    tw_write_file("config", tw_text("buffers { size_kb: %s }\n"
                                    "data_sources { config { name: \"track_event\" } }\n",
                                    buffer_kb));
    const struct tw_process recorder =
        tw_spawn("exec perfetto --txt -c config -o %s --notify-fd 3 3>started$$", trace);
    TW_WAIT_UNTIL(tw_run("test -s started%d", recorder.pid).status == 0);
    tw_run_ok("echo 'run(%d)' >next.js && mv next.js go.js", n_tasks);
    TW_WAIT_UNTIL(tw_has_printed(chromium, "page is done"));
    TW_ASSERT_STATUS(tw_signal_and_wait(recorder, SIGINT), 0);
    tw_signal_and_wait(chromium, SIGTERM);
    tw_signal_and_wait(service, SIGTERM);
}

static void require_chromium(void) {
    tw_require_perfetto();
    if (tw_run("command -v chromium").status != 0)
        tw_test_skip("chromium");
    if (!getenv("TW_TEST_TRACE_QUERY"))
        tw_test_skip("Perfetto's reader (TW_TEST_TRACE_QUERY)");
}

TW_TEST(chromium_records_as_it_does_through_traced) {
    require_chromium();
    record(tw_start_daemon(""), "ours", "131072", N_TASKS);
    record(tw_start_traced(), "theirs", "131072", N_TASKS);

    /* Its extension fields are unknown to the reader under either service. */
    static const char sql[] =
        "SELECT (SELECT count(*) FROM slice), (SELECT count(*) FROM slice WHERE name = 'task'),"
        " (SELECT total(value) FROM stats WHERE severity IN ('error', 'data_loss')"
        "  AND name != 'unknown_extension_fields'),"
        " (SELECT group_concat(name, '+') FROM"
        "  (SELECT DISTINCT name FROM process WHERE name NOT NULL ORDER BY 1))";
    char *our_rest, *their_rest;
    const long n_ours = strtol(tw_query("ours", sql), &our_rest, 10);
    const long n_theirs = strtol(tw_query("theirs", sql), &their_rest, 10);
    ck_assert_str_eq(our_rest, their_rest);
    TW_ASSERT_CONTAINS(our_rest, tw_text(",%d,0,Browser+", N_TASKS));
    TW_ASSERT_CONTAINS(our_rest, "+Renderer");
    ck_assert_msg(n_ours > n_theirs / 2 && n_ours < n_theirs * 2, "%ld slices, not about %ld",
                  n_ours, n_theirs);
    ck_assert_uint_eq(tw_reported_count(tw_run_report("ours"), "task"), N_TASKS);
    export_both("ours", "");
    ck_assert_uint_eq(assert_same_slices("ours"), (size_t)n_ours);
}

/* What Chromium writes between the ring's turn and its hearing of it cannot be decoded, so the ring
 * is long beside any delay in scheduling. */
TW_TEST(a_ring_that_chromium_wrapped_still_decodes) {
    require_chromium();
    record(tw_start_daemon(""), "ring", "4096", 8 * N_TASKS);
    const struct tw_reported report = tw_run_report("ring");
    ck_assert_uint_gt(tw_reported_loss(report, "buffer_overwritten"), 1024);
    ck_assert_uint_gt(report.events, 3 * report.undecodable_events);
    ck_assert_int_gt(strtol(tw_query("ring", "SELECT count(*) FROM slice"), NULL, 10), 1000);
}
