/* Triggers and their snapshots when the daemon is killed or cannot store. */
#include "tests/recorder/rig.h"

#define RING "buffers { size_kb: 8192 } "

static void kill_daemon(struct tw_process daemon) {
    TW_ASSERT_STATUS(tw_signal_and_wait(daemon, SIGKILL), 128 + SIGKILL);
}

static void trigger(void) {
    tw_run_ok("tracewire trigger t");
    TW_ASSERT_CONTAINS(triggers_of("f"), "[t: from");
}

TW_TEST(a_snapshot_that_fell_due_while_the_daemon_was_dead_waits_for_the_producers) {
    struct tw_process daemon = tw_start_daemon("");
    start("f", RING RECORDER("trigger: 't' after_ms: 600"));
    const struct tw_process actor =
        start_actor("early=20 trigger=t await=dead late=5 await=never", "awaits dead");
    TW_WAIT_UNTIL(strstr(triggers_of("f"), "[t: from"));
    kill_daemon(daemon);
    tw_write_file("dead", "");
    TW_WAIT_UNTIL(tw_has_printed(actor, "awaits never"));
    pass_time(600);
    daemon = tw_start_daemon("");
    AWAIT_TRACES("snapshot:t");
    ASSERT_EVENTS(trace_path("f", 0), "early=20 late=5");
    end_scenario(daemon);
}

TW_TEST(a_pending_snapshot_outlasts_several_daemons) {
    struct tw_process daemon = tw_start_daemon("");
    start("f", RING RECORDER("trigger: 't' after_ms: " NEVER_MS));
    trigger();
    for (int i = 0; i < 2; i++) {
        kill_daemon(daemon);
        daemon = tw_start_daemon("");
        ck_assert_str_eq(traces_of("f"), "");
    }
    store(TW_RPC_STOP_SESSION, "f");
    TW_WAIT_UNTIL(strstr(traces_of("f"), "snapshot:t"));
    end_scenario(daemon);
}

TW_TEST_ROWS(a_kill_while_it_is_stored_leaves_one_whole_snapshot, 6) {
    struct tw_process daemon = tw_start_daemon("");
    start("f", RING RECORDER("trigger: 't'"));
    tw_run_ok("recorder_actor early=30000");
    ASSERT_EVENTS(store(TW_RPC_STORE_SNAPSHOT, "f"), "early=30000 late=0");
    trigger();
    pass_time((uint64_t)row * 3);
    kill_daemon(daemon);
    daemon = tw_start_daemon("");
    store(TW_RPC_STOP_SESSION, "f");
    TW_WAIT_UNTIL(count_sessions(consumer_open()) == 0);
    const bool is_last = strcmp(traces_of("f"), "snapshot final snapshot:t") == 0;
    if (!is_last)
        ck_assert_str_eq(traces_of("f"), "snapshot snapshot:t final");
    ASSERT_EVENTS(trace_path("f", 1U + is_last), "early=30000 late=0");
    end_scenario(daemon);
}

/* A daemon that is stopped saves the session before it files the snapshot. */
TW_TEST(a_snapshot_that_was_filed_after_the_last_save_is_not_repeated) {
    struct tw_process daemon = tw_start_daemon("");
    start("f", RING RECORDER("trigger: 't' after_ms: " NEVER_MS));
    trigger();
    tw_stop_daemon(daemon);
    daemon = tw_start_daemon("");
    store(TW_RPC_STOP_SESSION, "f");
    TW_WAIT_UNTIL(count_sessions(consumer_open()) == 0);
    ck_assert_str_eq(traces_of("f"), "snapshot:t final");
    end_scenario(daemon);
}

TW_TEST(the_daily_count_holds_across_a_kill) {
    struct tw_process daemon = tw_start_daemon("");
    start("f", RING RECORDER("trigger: 't' min_interval_ms: 0 max_per_24_h: 2"));
    trigger();
    AWAIT_TRACES("snapshot:t");
    kill_daemon(daemon);
    daemon = tw_start_daemon("");
    tw_run_ok("tracewire trigger t t");
    AWAIT_TRACES("snapshot:t snapshot:t");
    TW_ASSERT_CONTAINS(triggers_of("f"), "1 suppressed by max_per_24_h");
    end_scenario(daemon);
}

TW_TEST(a_stop_trigger_holds_across_a_kill) {
    struct tw_process daemon = tw_start_daemon("");
    start("f", RING "trigger_config { trigger_mode: STOP_TRACING trigger_timeout_ms: " NEVER_MS
                    " triggers { name: 't' stop_delay_ms: 500 } }");
    trigger();
    kill_daemon(daemon);
    daemon = tw_start_daemon("");
    AWAIT_TRACES("final");
    end_scenario(daemon);
}

TW_TEST(a_snapshot_that_cannot_be_stored_is_reported_and_uses_up_no_limit) {
    const struct tw_process daemon = tw_start_daemon("");
    start("f", RING RECORDER("trigger: 't' max_per_24_h: 1 min_interval_ms: " NEVER_MS));
    tw_write_file("state/unfinished", "in the way of a folder");
    trigger();
    TW_WAIT_UNTIL(strstr(triggers_of("f"), "[t: no snapshot: cannot store a trace in"));
    ck_assert_int_eq(unlink("state/unfinished"), 0);
    trigger();
    AWAIT_TRACES("snapshot:t");
    TW_ASSERT_CONTAINS(tw_run_ok("tracewire report %s", store(TW_RPC_STOP_SESSION, "f")),
                       "trigger 't' got no snapshot");
    end_scenario(daemon);
}
