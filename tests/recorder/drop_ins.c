/* The config folder. */
#include "tests/recorder/rig.h"

#define RING "buffers { size_kb: 1024 }\n"
#define OTHER_RING "buffers { size_kb: 2048 }\n"

static void put(const char *file, const char *text) {
    tw_run_ok("mkdir -p state/sessions.d");
    tw_write_file(tw_text("state/sessions.d/%s", file), text);
}

static size_t count_reloads(struct tw_process daemon) {
    size_t count = 0;
    for (const char *at = tw_read_file(daemon.err_path, NULL); (at = strstr(at, "reloaded")); at++)
        count++;
    return count;
}

static void reload(struct tw_process daemon) {
    const size_t before = count_reloads(daemon);
    ck_assert_int_eq(kill(daemon.pid, SIGHUP), 0);
    TW_WAIT_UNTIL(count_reloads(daemon) > before);
}

TW_TEST(configs_start_before_any_consumer_is_served) {
    put("a.cfg", "\xef\xbb\xbf# No buffer, and no data source.\r\nflush_period_ms: 60000\r\n");
    put("b.cfg", RING "unique_session_name: 'named'");
    put("c.v2.cfg", RING "unique_session_name: 'named'");
    tw_run_ok("cd state/sessions.d && echo '" RING "' | tracewire config encode - > d.v2.pb && "
              "mkdir folder && mkfifo pipe && "
              "for f in .hidden e.cfg~ '#e.cfg#' e.cfg.bak e.cfg.dpkg-old README.md; do "
              "cp a.cfg \"./$f\"; done");
    const struct tw_process daemon = tw_start_daemon("");
    ck_assert_str_eq(recording_names(), "a named d.v2");
    tw_run_ok("recorder_actor early=40");
    ASSERT_EVENTS(store(TW_RPC_STOP_SESSION, "a"), "early=40 late=0");
    TW_ASSERT_CONTAINS(end_scenario(daemon),
                       "c.v2.cfg: the session name 'named' is taken by b.cfg");
}

TW_TEST_ROWS(the_flag_goes_before_the_variable, 2) {
    put("default", RING);
    tw_run_ok("mkdir f v && cp state/sessions.d/default f/flag && cp f/flag v/variable");
    setenv("TRACEWIRE_CONFIG_DIR", "v", 1);
    const struct tw_process daemon = tw_start_daemon(row ? "--config-dir f" : "");
    ck_assert_str_eq(recording_names(), row ? "flag" : "variable");
    end_scenario(daemon);
}

TW_TEST(a_reload_starts_restarts_and_stops_only_what_changed) {
    put("changed.cfg", RING);
    put("removed.cfg", RING);
    put("same.cfg", RING);
    const struct tw_process daemon = tw_start_daemon("");
    start("manual", RING);
    tw_run_ok("recorder_actor early=10 && rm state/sessions.d/removed.cfg");
    put("changed.cfg", OTHER_RING);
    put("new.cfg", RING);
    put("same.cfg", "# A comment changes nothing.\n" RING);
    reload(daemon);
    TW_WAIT_UNTIL(strcmp(recording_names(), "same manual new changed") == 0);
    TW_WAIT_UNTIL(live_id("removed") == 0);
    tw_run_ok("recorder_actor late=5");

    ASSERT_EVENTS(trace_path("removed", 0), "early=10 late=0");
    ASSERT_EVENTS(trace_path("changed", 0), "early=10 late=0");
    ASSERT_EVENTS(store(TW_RPC_STOP_SESSION, "changed"), "early=0 late=5");
    ASSERT_EVENTS(store(TW_RPC_STOP_SESSION, "same"), "early=10 late=5");
    end_scenario(daemon);
}

TW_TEST(a_change_that_is_undone_during_the_stop_leaves_a_session) {
    put("a.cfg", PLAIN_CONFIG);
    const struct tw_process daemon = tw_start_daemon("");
    struct producer *producer = producer_with_source("slow to flush", NOTHING);
    const uint64_t first_id = live_id("a");
    put("a.cfg", OTHER_RING);
    reload(daemon);
    put("a.cfg", PLAIN_CONFIG);
    reload(daemon);
    link_close(producer->link);
    TW_WAIT_UNTIL(live_id("a") > first_id);
    end_scenario(daemon);
}

static const struct {
    const char *text, *complaint;
} mistakes[] = {
    {"\nbuffers { size_kib: 1 }", "a.cfg:2:11: unknown field 'size_kib' in buffers; the nearest"},
    {"buffers { size_kb: 0 }", "a.cfg: buffer 0 has size_kb 0; set it"},
    {"deferred_start: true", "a.cfg: deferred_start waits"},
    {"", "a.cfg sets nothing"},
};

TW_TEST(a_broken_file_is_logged_and_leaves_its_session_alone) {
    put("a.cfg", RING "unique_session_name: 'named'");
    const struct tw_process daemon = tw_start_daemon("");
    tw_run_ok("recorder_actor early=10");
    for (size_t i = 0; i < TW_COUNT(mistakes); i++) {
        put("a.cfg", mistakes[i].text);
        reload(daemon);
        TW_ASSERT_CONTAINS(tw_read_file(daemon.err_path, NULL), mistakes[i].complaint);
    }
    tw_run_ok("rm -r state/sessions.d && touch state/sessions.d && kill -HUP %d", daemon.pid);
    TW_WAIT_UNTIL(tw_has_printed(daemon, "cannot read the config folder"));
    ASSERT_EVENTS(store(TW_RPC_STOP_SESSION, "named"), "early=10 late=0");
    end_scenario(daemon);
}

TW_TEST_ROWS(restored_sessions_are_compared_with_their_files, 2) {
    put("broken.cfg", RING "unique_session_name: 'named'");
    put("removed.cfg", RING);
    put("same.cfg", RING);
    struct tw_process daemon = tw_start_daemon("");
    tw_run_ok("recorder_actor early=10");
    ck_assert_str_eq(recording_names(), "named removed same");
    tw_signal_and_wait(daemon, row ? SIGKILL : SIGTERM);
    put("broken.cfg", "buffers {");
    tw_run_ok("rm state/sessions.d/removed.cfg");

    daemon = tw_start_daemon("");
    TW_WAIT_UNTIL(live_id("removed") == 0);
    tw_run_ok("recorder_actor late=5");
    ASSERT_EVENTS(trace_path("removed", 0), "early=10 late=0");
    ASSERT_EVENTS(store(TW_RPC_STOP_SESSION, "named"), "early=10 late=5");
    ASSERT_EVENTS(store(TW_RPC_STOP_SESSION, "same"), "early=10 late=5");
    end_scenario(daemon);
}

TW_TEST(the_sample_flag_is_a_drop_in_too) {
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_run("tracewired --sample timer"), 2).err,
                       "timer:1000hz");
    struct tw_process daemon = tw_start_daemon("--sample timer:99hz");
    ck_assert_str_eq(recording_names(), "sampler");
    TW_ASSERT_CONTAINS(tw_run_ok("tracewire sessions show sampler"), "timer:99hz");
    tw_stop_daemon(daemon);
    daemon = tw_start_daemon("");
    TW_WAIT_UNTIL(strcmp(recording_names(), "") == 0);
    tw_stop_daemon(daemon);
}
