/* StartSession, StoreSnapshot and StopSession. */
#include "tests/recorder/rig.h"

#define RING "buffers { size_kb: 1024 } "

static const char *error_of(enum tw_method method, const char *name) {
    return text_in(call_once(method, text_field(1, name)), ERROR);
}

TW_TEST(a_session_outlives_its_caller_and_a_snapshot_takes_nothing_from_it) {
    const struct tw_process daemon = tw_start_daemon("");
    start("always", "");
    tw_run_ok("recorder_actor early=1000");
    ASSERT_EVENTS(store(TW_RPC_STORE_SNAPSHOT, "always"), "early=1000 late=0");
    tw_run_ok("recorder_actor late=200");
    const struct tw_span clone = consumer_read(consumer_with_clone(text_field(4, "always"), -1));
    ck_assert_uint_eq(packets_with(clone, 11), 1200);
    ASSERT_EVENTS(store(TW_RPC_STOP_SESSION, "always"), "early=1000 late=200");
    ck_assert_str_eq(traces_of("always"), "snapshot final");
    start("always", RING); /* the name is free as soon as the stop is answered */
    end_scenario(daemon);
}

TW_TEST(a_start_is_answered_once_its_sources_have_started) {
    const struct tw_process daemon = tw_start_daemon("");
    struct producer *producer = producer_with_source("slow", JOIN(ACKS_START, NO_FLUSH));
    struct link *link = consumer_open()->link;
    const uint64_t id =
        link_send(link, TW_RPC_START_SESSION,
                  JOIN(text_field(1, "a"), bytes_field(2, config_of(PLAIN_CONFIG))), -1);
    TW_WAIT_UNTIL(live_id("a") != 0);
    TW_ASSERT_CONTAINS(error_of(TW_RPC_STOP_SESSION, "a"), "another command is starting");
    ack_next(producer, START);
    ck_assert_str_eq(text_in(link_wait(link, id).result, ERROR), "");
    store(TW_RPC_STOP_SESSION, "a");
    end_scenario(daemon);
}

TW_TEST_ROWS(a_call_is_completed_after_its_caller_has_left, 2) {
    const struct tw_process daemon = tw_start_daemon("");
    struct producer *producer = producer_with_source("producer", NOTHING);
    start("a", PLAIN_CONFIG);
    writer_write(producer_started_writer(producer), "kept");
    struct link *link = consumer_open()->link;
    link_send(link, row ? TW_RPC_STOP_SESSION : TW_RPC_STORE_SNAPSHOT, text_field(1, "a"), -1);
    producer_next(producer, FLUSH);
    link_close(link);
    ck_assert_str_eq(recording_names(), "a");
    link_close(producer->link);
    TW_WAIT_UNTIL(strcmp(traces_of("a"), row ? "final" : "snapshot") == 0);
    ck_assert_str_eq(labels_in(file_content(trace_path("a", 0))), "kept");
    TW_WAIT_UNTIL(count_sessions(consumer_open()) == (row ? 0 : 1));
    end_scenario(daemon);
}

TW_TEST(a_session_with_a_duration_stores_itself) {
    const struct tw_process daemon = tw_start_daemon("");
    start("brief", RING "duration_ms: " SHORT);
    TW_WAIT_UNTIL(live_id("brief") == 0);
    ck_assert_str_eq(traces_of("brief"), "final");
    end_scenario(daemon);
}

TW_TEST(a_snapshot_trigger_of_perfettos_kind_stores_a_snapshot) {
    const struct tw_process daemon = tw_start_daemon("");
    start("a", RING "trigger_config { trigger_mode: CLONE_SNAPSHOT trigger_timeout_ms: " NEVER_MS
                    " triggers { name: 'hit' } }");
    tw_run_ok("recorder_actor early=30 trigger=hit");
    TW_WAIT_UNTIL(strcmp(traces_of("a"), "snapshot:hit") == 0);
    ASSERT_EVENTS(trace_path("a", 0), "early=30 late=0");
    TW_ASSERT_CONTAINS(triggers_of("a"), "[hit: from ");
    tw_run_ok("recorder_actor late=4");
    ASSERT_EVENTS(store(TW_RPC_STOP_SESSION, "a"), "early=30 late=4");
    end_scenario(daemon);
}

TW_TEST(a_consumers_session_can_be_stopped_only_once_detached) {
    const struct tw_process daemon = tw_start_daemon("");
    struct consumer *consumer = consumer_with_session(
        RING "unique_session_name: 'theirs' data_sources { config { name: 'track_event' } }");
    tw_run_ok("recorder_actor early=12");
    TW_ASSERT_CONTAINS(error_of(TW_RPC_STOP_SESSION, "theirs"), "belongs to the program");
    link_call(consumer->link, TW_RPC_DETACH, text_field(1, "key"));
    ASSERT_EVENTS(store(TW_RPC_STOP_SESSION, "theirs"), "early=12 late=0");
    ck_assert_uint_eq(count_sessions(consumer), 0);
    end_scenario(daemon);
}

TW_TEST(a_trace_that_cannot_be_stored_is_handed_to_the_caller) {
    const struct tw_process daemon = tw_start_daemon("");
    start("a", RING);
    tw_run_ok("recorder_actor early=50 && rm -rf state/traces && touch state/traces");
    ck_assert_str_ne(error_of(TW_RPC_STORE_SNAPSHOT, "a"), "");
    ck_assert_str_ne(error_of(TW_RPC_STOP_SESSION, "a"), ""); /* this caller leaves it there */

    struct consumer *consumer = consumer_open();
    const struct tw_span response =
        link_call(consumer->link, TW_RPC_STOP_SESSION, text_field(1, "a"));
    ck_assert_str_ne(text_in(response, ERROR), "");
    ck_assert(number_in(response, IS_ATTACHED));
    ck_assert_uint_eq(packets_with(consumer_read(consumer), 11), 50);
    link_call(consumer->link, TW_RPC_FREE_BUFFERS, NOTHING);
    ck_assert_uint_eq(count_sessions(consumer), 0);
    end_scenario(daemon);
}

TW_TEST_ROWS(a_second_stop_stores_what_the_first_could_not, 2) {
    const char *folder = row ? "state/traces" : "state/unfinished";
    struct tw_process daemon = tw_start_daemon("");
    start("a", RING);
    tw_run_ok("recorder_actor early=50 && rm -rf %s && touch %s", folder, folder);
    ck_assert_str_ne(error_of(TW_RPC_STOP_SESSION, "a"), "");
    tw_run_ok("rm %s", folder);
    ASSERT_EVENTS(store(TW_RPC_STOP_SESSION, "a"), "early=50 late=0");
    tw_stop_daemon(daemon);
    daemon = tw_start_daemon("");
    ck_assert_uint_eq(live_id("a"), 0);
    ck_assert_str_eq(traces_of("a"), "final");
    end_scenario(daemon);
}

TW_TEST(another_users_session_is_out_of_reach) {
    const struct tw_process daemon = tw_start_daemon("");
    start("mine", RING);
    link_next_as(OTHER_UID);
    TW_ASSERT_CONTAINS(error_of(TW_RPC_STOP_SESSION, "mine"), "you have no session named");
    ck_assert_str_eq(recording_names(), "mine");
    end_scenario(daemon);
}

#define FLIGHT "tracewire { flight_recorder { trigger: 't' } } "
#define ROTATION "tracewire { rotation { period_ms: 1000 } } "

static const struct {
    const char *name, *config, *error;
} refusals[] = {
    {"", RING, "give it one"},
    {"taken", RING, "'taken' already exists"},
    {"a", "deferred_start: true", "deferred_start waits for a consumer"},
    {"a", "write_into_file: true", "remove write_into_file"},
    {"a", "output_path: 'trace'", "and output_path"},
    {"a", "activate_triggers: 't'", "records nothing"},
    {"a", "tracewire { flight_recorder { after_ms: 1 } }", "nothing sets off"},
    {"a", "tracewire { flight_recorder { trigger: '' } }", "a name of 0 bytes"},
    {"a", FLIGHT "buffers { size_kb: 64 fill_policy: DISCARD }", "RING_BUFFER"},
    {"a", FLIGHT "write_into_file: true", "write_into_file empties the ring"},
    {"a", "tracewire { flight_recorder { trigger: 't' } rotation { size_kb: 64 } }",
     "rotation empties the ring"},
    {"a", "tracewire { rotation {} }", "when a part ends"},
    {"a", "tracewire { rotation { size_kb: 1 } }", "at least 16"},
    {"a", "tracewire { rotation { period_ms: 5 } }", "at least 10"},
    {"a", ROTATION "write_into_file: true", "remove one"},
    {"a", ROTATION "trigger_config { trigger_mode: STOP_TRACING trigger_timeout_ms: 1 }",
     "before any stop or snapshot trigger"},
};

TW_TEST(senseless_configs_are_refused_with_a_remedy) {
    const struct tw_process daemon = tw_start_daemon("");
    start("taken", RING);
    for (size_t i = 0; i < TW_COUNT(refusals); i++)
        TW_ASSERT_CONTAINS(try_start(refusals[i].name, refusals[i].config), refusals[i].error);
    TW_ASSERT_CONTAINS(error_of(TW_RPC_STORE_SNAPSHOT, "takem"), "did you mean 'taken'");
    ck_assert_str_eq(recording_names(), "taken");
    end_scenario(daemon);
}
