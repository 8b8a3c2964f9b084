/* The flight recorder. */
#include "tests/recorder/rig.h"
#include "tests/support/perfetto.h"

#define RING "buffers { size_kb: 8192 } "

TW_TEST(a_snapshot_covers_the_time_around_its_trigger_and_the_ring_goes_on) {
    const struct tw_process daemon = tw_start_daemon("");
    start("f", RING RECORDER("trigger: 'slow' before_ms: 1000 after_ms: 1000"));
    tw_run_ok("recorder_actor early=5000");
    pass_time(1100);
    const uint64_t began_ms = tw_monotonic_ms();
    const struct tw_process actor = start_actor(
        "trigger=other late=3000 trigger=slow late=400 await=done early=7", "awaits done");
    AWAIT_TRACES("snapshot:slow");
    ASSERT_WAITED(began_ms, 1000);
    tw_write_file("done", "");
    TW_ASSERT_STATUS(tw_wait(actor), 0);

    const char *snapshot = trace_path("f", 0);
    ASSERT_EVENTS(snapshot, "early=0 late=3400");
    ck_assert_str_eq(text_in(first_payload(file_content(snapshot), 113), 1), "slow");
    if (tw_has_reader())
        ck_assert_str_eq(tw_query_clean(snapshot, "select sum(name = 'late'), sum(name = 'slow') "
                                                  "from slice"),
                         "3400,1");
    TW_ASSERT_CONTAINS(triggers_of("f"), tw_text(", pid %d]", actor.pid));
    ASSERT_EVENTS(store(TW_RPC_STOP_SESSION, "f"), "early=5007 late=3400");
    end_scenario(daemon);
}

TW_TEST(a_ring_that_is_too_short_says_so) {
    const struct tw_process daemon = tw_start_daemon("");
    start("f", "buffers { size_kb: 128 } " RECORDER("trigger: 't' before_ms: " NEVER_MS));
    tw_run_ok("recorder_actor early=100000 late=100 trigger=t");
    AWAIT_TRACES("snapshot:t");
    TW_ASSERT_CONTAINS(events_in(trace_path("f", 0)), " late=100");
    TW_ASSERT_CONTAINS(tw_run_ok("tracewire report %s", trace_path("f", 0)), "did not reach back");
    end_scenario(daemon);
}

static const struct {
    const char *settings, *traces, *suppressed;
} limits[] = {
    {"", "snapshot:t final", "[t: 1 suppressed by min_interval_ms] [t: 4 suppressed by"},
    {"min_interval_ms: 0 max_per_24_h: 2", "snapshot:t snapshot:t final",
     "[t: 1 suppressed by max_per_24_h] [t: 3 suppressed by"},
};

TW_TEST_ROWS(triggers_past_a_rate_limit_are_counted, TW_COUNT(limits)) {
    const struct tw_process daemon = tw_start_daemon("");
    start("f", tw_text(RING RECORDER("trigger: 't' %s"), limits[row].settings));
    tw_run_ok("tracewire trigger t t t t t t");
    TW_WAIT_UNTIL(count_sessions(consumer_open()) == 1);
    store(TW_RPC_STOP_SESSION, "f");
    ck_assert_str_eq(traces_of("f"), limits[row].traces);
    TW_ASSERT_CONTAINS(triggers_of("f"), limits[row].suppressed);
    end_scenario(daemon);
}

TW_TEST(a_burst_without_a_limit_gets_every_snapshot) {
    const struct tw_process daemon = tw_start_daemon("");
    start("f", RING RECORDER("trigger: 't' min_interval_ms: 0"));
    tw_run_ok("recorder_actor early=9 && tracewire trigger t t t t t t");
    AWAIT_TRACES("snapshot:t snapshot:t snapshot:t snapshot:t snapshot:t snapshot:t");
    ASSERT_EVENTS(trace_path("f", 5), "early=9 late=0");
    end_scenario(daemon);
}

TW_TEST(the_interval_holds_across_a_restart) {
    struct tw_process daemon = tw_start_daemon("");
    start("f", RING RECORDER("trigger: 't' min_interval_ms: " NEVER_MS));
    tw_run_ok("tracewire trigger t");
    AWAIT_TRACES("snapshot:t");
    tw_stop_daemon(daemon);
    daemon = tw_start_daemon("");
    tw_run_ok("tracewire trigger t");
    TW_ASSERT_CONTAINS(triggers_of("f"), "1 suppressed by min_interval_ms");
    end_scenario(daemon);
}

TW_TEST_ROWS(a_pending_snapshot_is_taken_when_the_session_or_the_daemon_stops, 2) {
    struct tw_process daemon = tw_start_daemon("");
    start("f", RING RECORDER("trigger: 't' after_ms: " NEVER_MS));
    start_actor("early=20 trigger=t late=5 await=never", "awaits");
    ck_assert_str_eq(traces_of("f"), "");
    if (row == 0) {
        ASSERT_EVENTS(store(TW_RPC_STOP_SESSION, "f"), "early=20 late=5");
    } else {
        tw_stop_daemon(daemon);
        daemon = tw_start_daemon("");
    }
    TW_WAIT_UNTIL(strstr(traces_of("f"), "snapshot:t"));
    ASSERT_EVENTS(trace_path("f", strncmp(traces_of("f"), "final", 5) == 0), "early=20 late=5");
    end_scenario(daemon);
}

TW_TEST(a_consumers_session_can_have_one_too) {
    const struct tw_process daemon = tw_start_daemon("");
    struct consumer *consumer = consumer_with_session(
        RING "unique_session_name: 'f' data_sources { config { name: 'track_event' } }" RECORDER(
            "trigger: 't'"));
    tw_run_ok("recorder_actor early=15 trigger=t");
    AWAIT_TRACES("snapshot:t");
    ASSERT_EVENTS(trace_path("f", 0), "early=15 late=0");
    consumer_stop(consumer);
    ck_assert_uint_eq(packets_with(consumer_read(consumer), 11), 15);
    end_scenario(daemon);
}

TW_TEST_ROWS(a_death_stores_the_last_events, 2) {
    const struct tw_process daemon = tw_start_daemon("");
    start("f", RING RECORDER("on_producer_death: true"));
    start("indifferent", RING RECORDER("trigger: 't'"));
    TW_ASSERT_STATUS(tw_run("exec recorder_actor late=777 %s", row ? "abort" : "kill"),
                     128 + (row ? SIGABRT : SIGKILL));
    AWAIT_TRACES("snapshot:producer_death");
    ASSERT_EVENTS(trace_path("f", 0), "early=0 late=777");
    ck_assert_str_eq(triggers_of("indifferent"), "");
    end_scenario(daemon);
}

TW_TEST(an_exit_an_exec_and_a_perfetto_producers_leaving_are_no_deaths) {
    const struct tw_process daemon = tw_start_daemon("");
    start("f", RING WANT_SOURCE
          "data_sources { config { name: 'track_event' } }" RECORDER("on_producer_death: true"));
    tw_run_ok("recorder_actor early=2");
    start_actor("late=3 exec", "replaced");
    link_close(producer_with_source("perfetto", NO_FLUSH)->link);
    ASSERT_EVENTS(store(TW_RPC_STOP_SESSION, "f"), "early=2 late=3");
    ck_assert_str_eq(triggers_of("f"), "");
    ck_assert_str_eq(traces_of("f"), "final");
    end_scenario(daemon);
}
