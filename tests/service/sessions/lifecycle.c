/* Starting, stopping, freeing, detaching, and the events that report them. */
#include "tests/service/rig/scenario.h"

TW_TEST(a_deferred_session_sets_up_and_waits_for_its_start) {
    const struct tw_process daemon = tw_start_daemon("");
    struct producer *early = producer_with_source("early", NOTHING);
    struct consumer *consumer = consumer_with_session(PLAIN_CONFIG "deferred_start: true");
    struct producer *late = producer_with_source("late", NOTHING);
    ASSERT_COMMANDS(early, "memory setup");
    ASSERT_COMMANDS(late, "memory setup");
    ck_assert_str_eq(first_session_state(consumer), "CONFIGURED");
    link_call(consumer->link, TW_RPC_START_TRACING, NOTHING);
    link_call(consumer->link, TW_RPC_START_TRACING, NOTHING);
    ASSERT_COMMANDS(early, "start");
    ASSERT_COMMANDS(late, "start");
    ck_assert_str_eq(first_session_state(consumer), "STARTED");
    end_scenario(daemon);
}

TW_TEST(a_session_that_never_started_waits_for_no_stop_ack) {
    const struct tw_process daemon = tw_start_daemon("");
    struct producer *producer = producer_with_source("producer", ACKS_STOP);
    consumer_stop(consumer_with_session(
        PLAIN_CONFIG "deferred_start: true data_source_stop_timeout_ms: " NEVER_MS));
    ASSERT_COMMANDS(producer, "memory setup stop");
    end_scenario(daemon);
}

TW_TEST_ROWS(a_duration_counts_from_the_start_and_ends_with_a_flush, 2) {
    const struct tw_process daemon = tw_start_daemon("");
    struct producer *producer = producer_with_source("producer", NOTHING);
    struct consumer *consumer = consumer_with_session(tw_text(
        PLAIN_CONFIG "deferred_start: true duration_ms: " SHORT " flush_timeout_ms: " NEVER_MS
                     " prefer_suspend_clock_for_duration: %d",
        row));
    consumer_wait_end(consumer_with_session(ONE_BUFFER "duration_ms: " SHORT));
    const uint64_t started_ms = tw_monotonic_ms();
    link_call(consumer->link, TW_RPC_START_TRACING, NOTHING);
    ck_assert_uint_eq(number_in(producer_ack_flush(producer), 3), 0x12);
    ASSERT_WAITED(started_ms, SHORT_MS);
    ck_assert_str_eq(consumer_wait_end(consumer), "");
    ASSERT_COMMANDS(producer, "stop");
    ck_assert_uint_eq(number_in(consumer_stats(consumer), 15), 1);
    end_scenario(daemon);
}

TW_TEST(a_final_flush_that_times_out_names_the_slow_source) {
    const struct tw_process daemon = tw_start_daemon("");
    producer_with_source("slow", NOTHING);
    struct consumer *consumer =
        consumer_with_session(PLAIN_CONFIG "duration_ms: 1 flush_timeout_ms: 1");
    ck_assert_str_eq(consumer_wait_end(consumer), "");
    ck_assert_uint_eq(number_in(consumer_stats(consumer), 15), 2);
    const struct tw_span trace = consumer_read(consumer);
    ck_assert_str_eq(service_events_in(trace),
                     "started all_started flush slow_flush flushed disabled read");
    const struct tw_span slow = bytes_in(first_payload(payloads_in(trace, 69), 8), 1);
    ck_assert_str_eq(text_in(slow, 1), "slow");
    ck_assert_str_eq(text_in(slow, 2), SOURCE);
    end_scenario(daemon);
}

enum way_to_stop {
    BY_ACK,
    BY_UNREGISTERING,
    BY_LEAVING,
    N_WAYS_TO_STOP
};

TW_TEST_ROWS(a_stop_does_not_flush_and_waits_for_what_is_owed, N_WAYS_TO_STOP) {
    const struct tw_process daemon = tw_start_daemon("");
    struct producer *producer = producer_with_source("producer", ACKS_STOP);
    struct consumer *consumer =
        consumer_with_session(PLAIN_CONFIG "data_source_stop_timeout_ms: " NEVER_MS);
    struct writer *writer = producer_started_writer(producer);
    link_call(producer->link, TW_RPC_NOTIFY_STOPPED, number_field(1, 1)); /* too early to count */
    link_call(consumer->link, TW_RPC_DISABLE_TRACING, NOTHING);
    ASSERT_COMMANDS(producer, "stop");
    ck_assert_str_eq(first_session_state(consumer), "STOP_WAIT");
    ck_assert(!consumer_has_ended(consumer));
    writer_write(writer, "last");
    if (row == BY_ACK)
        link_call(producer->link, TW_RPC_NOTIFY_STOPPED, number_field(1, 1));
    else if (row == BY_UNREGISTERING)
        link_call(producer->link, TW_RPC_UNREGISTER_DATA_SOURCE, text_field(1, SOURCE));
    else
        link_close(producer->link);
    ck_assert_str_eq(consumer_wait_end(consumer), "");
    ck_assert_str_eq(first_session_state(consumer), "DISABLED");
    ASSERT_READS(consumer, "last");
    end_scenario(daemon);
}

TW_TEST(a_stop_that_times_out_still_scrapes) {
    const struct tw_process daemon = tw_start_daemon("");
    struct producer *producer = producer_with_source("producer", ACKS_STOP);
    struct consumer *consumer =
        consumer_with_session(PLAIN_CONFIG "data_source_stop_timeout_ms: " SHORT);
    struct chunk chunk = chunk_open(producer_started_writer(producer), 0);
    chunk_append(&chunk, packet_of("scraped", 0));
    chunk_announce(&chunk);
    const uint64_t asked_ms = tw_monotonic_ms();
    consumer_stop(consumer);
    ASSERT_WAITED(asked_ms, SHORT_MS);
    ASSERT_READS(consumer, "scraped");
    end_scenario(daemon);
}

TW_TEST_ROWS(freeing_or_hanging_up_destroys_a_session_without_waiting, 2) {
    const struct tw_process daemon = tw_start_daemon("");
    struct producer *producer = producer_with_source("producer", ACKS_STOP);
    struct consumer *consumer =
        consumer_with_session(PLAIN_CONFIG "data_source_stop_timeout_ms: " NEVER_MS);
    if (row == 0)
        link_call(consumer->link, TW_RPC_FREE_BUFFERS, NOTHING);
    else
        link_close(consumer->link);
    producer_next(producer, STOP);
    ck_assert_uint_eq(count_sessions(consumer_open()), 0);
    end_scenario(daemon);
}

TW_TEST(a_connection_gets_another_session_only_after_freeing_the_last) {
    const struct scene scene = scene_with(PLAIN_CONFIG, -1);
    struct link *link = scene.consumer->link;
    writer_write(scene.writer, "old");
    consumer_stop(scene.consumer);
    link_call(link, TW_RPC_START_TRACING, NOTHING);
    ASSERT_COMMANDS(scene.producer, "stop");
    TW_ASSERT_CONTAINS(
        text_in(link_call(link, TW_RPC_ENABLE_TRACING, bytes_field(1, config_of(PLAIN_CONFIG))), 3),
        "already has a session");
    link_call(link, TW_RPC_FREE_BUFFERS, NOTHING);
    consumer_enable(scene.consumer, PLAIN_CONFIG, -1);
    writer_write(producer_started_writer(scene.producer), "new");
    ASSERT_READS(scene.consumer, "new");
    end_scenario(scene.daemon);
}

TW_TEST(events_follow_the_acks_and_all_started_comes_once) {
    const struct tw_process daemon = tw_start_daemon("");
    producer_with_source("quick", NOTHING);
    struct producer *slow = producer_with_source("slow", JOIN(ACKS_START, ACKS_STOP));
    struct consumer *consumer = consumer_open();
    consumer_observe(consumer, 1 | 2);
    consumer_enable(consumer, PLAIN_CONFIG "data_source_stop_timeout_ms: " NEVER_MS, -1);
    ck_assert_str_eq(observed_events(consumer), "quick:stopped slow:stopped quick:started");
    ack_next(slow, START);
    ck_assert_str_eq(observed_events(consumer), "slow:started all");
    producer_with_source("late", NOTHING);
    ck_assert_str_eq(observed_events(consumer), "late:stopped late:started");
    link_call(consumer->link, TW_RPC_DISABLE_TRACING, NOTHING);
    ck_assert_str_eq(observed_events(consumer), "quick:stopped late:stopped");
    ack_next(slow, STOP);
    ck_assert_str_eq(observed_events(consumer), "slow:stopped");
    end_scenario(daemon);
}

TW_TEST_ROWS(all_started_comes_when_nothing_matched_or_the_laggard_left, 2) {
    const struct tw_process daemon = tw_start_daemon("");
    struct producer *laggard = row ? producer_with_source("laggard", ACKS_START) : NULL;
    struct consumer *consumer = consumer_open();
    consumer_observe(consumer, 2);
    consumer_enable(consumer, PLAIN_CONFIG, -1);
    if (laggard) {
        ck_assert_str_eq(observed_events(consumer), "");
        link_close(laggard->link);
    }
    ck_assert_uint_eq(number_in(consumer_next_event(consumer), 2), true);
    end_scenario(daemon);
}

TW_TEST(subscribing_replays_settled_instances_and_closes_the_last_stream) {
    const struct scene scene = scene_with(PLAIN_CONFIG, -1);
    producer_with_source("pending", ACKS_START);
    consumer_observe(scene.consumer, 1 | 2);
    ck_assert_str_eq(observed_events(scene.consumer), "producer:started");
    const uint64_t first_id = scene.consumer->observe_id;
    consumer_observe(scene.consumer, 0);
    ck_assert_uint_eq(link_collect(scene.consumer->link, first_id).size, 0);
    ck_assert_uint_eq(link_collect(scene.consumer->link, scene.consumer->observe_id).size, 0);
    end_scenario(scene.daemon);
}

static bool use_key(struct consumer *consumer, enum tw_method method, const char *key) {
    return link_try(consumer->link, method, text_field(1, key));
}

TW_TEST(a_detached_session_outlives_its_connection_until_attached) {
    const struct scene scene = scene_with(PLAIN_CONFIG, -1);
    ck_assert(use_key(scene.consumer, TW_RPC_DETACH, "key"));
    ck_assert(!consumer_has_ended(scene.consumer));
    link_close(scene.consumer->link);
    writer_write(scene.writer, "meanwhile");

    struct consumer *heir = consumer_open();
    const struct tw_span response = link_call(heir->link, TW_RPC_ATTACH, text_field(1, "key"));
    ck_assert(tw_span_equal(bytes_in(response, 1), config_of(PLAIN_CONFIG)));
    ck_assert(!use_key(consumer_open(), TW_RPC_ATTACH, "key"));
    heir->enable_id = link_send(heir->link, TW_RPC_ENABLE_TRACING, number_field(2, 1), -1);
    ck_assert(!consumer_has_ended(heir));
    consumer_stop(heir);
    ASSERT_READS(heir, "meanwhile");
    end_scenario(scene.daemon);
}

TW_TEST(a_key_must_be_given_free_and_used_by_the_right_connection) {
    const struct scene scene = scene_with(PLAIN_CONFIG, -1);
    struct consumer *busy = consumer_with_session(ONE_BUFFER);
    ck_assert(!use_key(consumer_open(), TW_RPC_DETACH, "key"));
    ck_assert(!use_key(scene.consumer, TW_RPC_DETACH, ""));
    ck_assert(use_key(scene.consumer, TW_RPC_DETACH, "key"));
    ck_assert(!use_key(busy, TW_RPC_DETACH, "key"));
    ck_assert(!use_key(busy, TW_RPC_ATTACH, "key"));
    ck_assert(!use_key(scene.consumer, TW_RPC_ATTACH, "other"));
    ck_assert(use_key(scene.consumer, TW_RPC_ATTACH, "key"));
    end_scenario(scene.daemon);
}

TW_TEST(each_user_has_keys_of_their_own) {
    const struct scene scene = scene_with(PLAIN_CONFIG, -1);
    ck_assert(use_key(scene.consumer, TW_RPC_DETACH, "key"));
    link_next_as(OTHER_UID);
    struct consumer *stranger = consumer_open();
    ck_assert(!use_key(stranger, TW_RPC_ATTACH, "key"));
    consumer_enable(stranger, ONE_BUFFER, -1);
    ck_assert(use_key(stranger, TW_RPC_DETACH, "key"));
    end_scenario(scene.daemon);
}

TW_TEST(a_detached_session_whose_time_is_up_is_flushed_into_its_file_and_destroyed) {
    const struct tw_process daemon = tw_start_daemon("");
    struct producer *producer = producer_with_source("producer", ACKS_STOP);
    struct consumer *consumer = consumer_with_session(
        PLAIN_CONFIG "write_into_file: true output_path: 'trace' duration_ms: 1 "
                     "write_flush_mode: WRITE_FLUSH_DISABLED flush_timeout_ms: " NEVER_MS
                     " data_source_stop_timeout_ms: " NEVER_MS);
    ck_assert(use_key(consumer, TW_RPC_DETACH, "key"));
    writer_write(producer_started_writer(producer), "a");
    producer_ack_flush(producer);
    TW_WAIT_UNTIL(count_sessions(consumer) == 0);
    ck_assert_str_eq(labels_in(file_content("trace")), "a");
    end_scenario(daemon);
}
