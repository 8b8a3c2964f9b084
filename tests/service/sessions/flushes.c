/* Flushes, and the clearing of incremental state. */
#include "tests/service/rig/scenario.h"

#define PATIENT_CONFIG PLAIN_CONFIG "flush_timeout_ms: " NEVER_MS " "

TW_TEST(a_flush_asks_each_producer_once_and_waits_for_all) {
    const struct scene scene = scene_with(PATIENT_CONFIG, -1);
    struct producer *first = producer_with_source("first", NOTHING);
    struct producer *second = producer_with_source("second", NOTHING);
    producer_register(first, SOURCE, NO_FLUSH);
    producer_register(first, SOURCE, NOTHING);
    const uint64_t id = link_send(scene.consumer->link, TW_RPC_FLUSH, number_field(2, 0x34), -1);
    const struct tw_span command = producer_ack_flush(first);
    ck_assert_uint_eq(count_in(command, 1), 2);
    ck_assert_uint_eq(number_in(command, 3), 0x34);
    link_sync(scene.consumer->link);
    ck_assert(!link_has_reply(scene.consumer->link, id));
    producer_ack_flush(second);
    ck_assert(link_wait(scene.consumer->link, id).succeeded);
    ASSERT_COMMANDS(scene.producer, "");
    end_scenario(scene.daemon);
}

TW_TEST(an_ack_covers_earlier_flushes_of_every_session) {
    const struct tw_process daemon = tw_start_daemon("");
    struct producer *producer = producer_with_source("producer", NOTHING);
    struct consumer *consumers[2];
    uint64_t ids[2];
    for (size_t i = 0; i < 2; i++) {
        consumers[i] = consumer_with_session(PATIENT_CONFIG);
        ids[i] = consumer_send_flush(consumers[i], 0);
        link_sync(consumers[i]->link);
    }
    producer_next(producer, FLUSH);
    producer_ack_flush(producer);
    for (size_t i = 0; i < 2; i++)
        ck_assert(link_wait(consumers[i]->link, ids[i]).succeeded);
    end_scenario(daemon);
}

TW_TEST_ROWS(a_flush_fails_at_the_requests_or_configs_time_out_and_still_scrapes, 2) {
    const struct scene scene =
        scene_with(row ? PATIENT_CONFIG : PLAIN_CONFIG "flush_timeout_ms: " SHORT, -1);
    struct chunk chunk =
        chunk_open(producer_started_writer(producer_with_source("mute", NOTHING)), 0);
    chunk_append(&chunk, packet_of("scraped", 0));
    chunk_announce(&chunk);
    const uint64_t asked_ms = tw_monotonic_ms();
    ck_assert(!link_try(scene.consumer->link, TW_RPC_FLUSH, number_field(1, row ? SHORT_MS : 0)));
    ASSERT_WAITED(asked_ms, SHORT_MS);
    ASSERT_READS(scene.consumer, "scraped");
    ck_assert_uint_eq(number_in(consumer_stats(scene.consumer), 14), 1);
    end_scenario(scene.daemon);
}

TW_TEST(a_flush_fails_at_once_unless_the_session_is_started) {
    const struct tw_process daemon = tw_start_daemon("");
    struct consumer *consumer = consumer_open();
    ck_assert(!link_try(consumer->link, TW_RPC_FLUSH, NOTHING));
    consumer_enable(consumer, PATIENT_CONFIG "deferred_start: true", -1);
    ck_assert(!link_try(consumer->link, TW_RPC_FLUSH, NOTHING));
    link_call(consumer->link, TW_RPC_START_TRACING, NOTHING);
    ck_assert(link_try(consumer->link, TW_RPC_FLUSH, NOTHING));
    consumer_stop(consumer);
    ck_assert(!link_try(consumer->link, TW_RPC_FLUSH, NOTHING));
    end_scenario(daemon);
}

TW_TEST(a_thousand_flushes_may_be_pending_and_none_waits_for_a_producer_that_left) {
    const struct scene scene = scene_with(PATIENT_CONFIG, -1);
    struct producer *mute = producer_with_source("mute", NOTHING);
    uint64_t id = 0;
    for (int i = 0; i < 1000; i++)
        id = consumer_send_flush(scene.consumer, 0);
    ck_assert(!link_try(scene.consumer->link, TW_RPC_FLUSH, NOTHING));
    link_close(mute->link);
    ck_assert(link_wait(scene.consumer->link, id).succeeded);
    end_scenario(scene.daemon);
}

TW_TEST(freeing_a_session_fails_its_pending_flush) {
    const struct scene scene = scene_with(PATIENT_CONFIG, -1);
    producer_with_source("mute", NOTHING);
    const uint64_t id = consumer_send_flush(scene.consumer, 0);
    link_call(scene.consumer->link, TW_RPC_FREE_BUFFERS, NOTHING);
    ck_assert(!link_wait(scene.consumer->link, id).succeeded);
    end_scenario(scene.daemon);
}

TW_TEST(periodic_flushes_repeat) {
    const struct scene scene = scene_with(PLAIN_CONFIG "flush_period_ms: 10", -1);
    struct producer *producer = producer_with_source("flushed", NOTHING);
    for (int i = 0; i < 3; i++)
        ck_assert_uint_eq(number_in(producer_ack_flush(producer), 3), 0x11);
    end_scenario(scene.daemon);
}

TW_TEST(periodic_clears_go_only_to_instances_that_asked) {
    const struct scene scene =
        scene_with(PLAIN_CONFIG "incremental_state_config { clear_period_ms: 10 }", -1);
    struct producer *producer = producer_with_source("cleared", TAKES_CLEARS);
    const uint64_t instance_id = number_in(producer_next(producer, START), 1);
    for (int i = 0; i < 3; i++)
        ck_assert(tw_span_equal(producer_next(producer, CLEAR), number_field(1, instance_id)));
    ASSERT_COMMANDS(scene.producer, "");
    end_scenario(scene.daemon);
}

TW_TEST(a_writer_that_fills_chunks_and_commits_none_is_still_asked_to_clear) {
    const struct scene scene = scene_with("buffers { size_kb: 128 }" WANT_SOURCE, -1);
    struct producer *hoarder = producer_with_source("hoarder", TAKES_CLEARS);
    struct writer *writer = producer_started_writer(hoarder);
    ASSERT_COMMANDS(hoarder, "");
    for (int i = 0; i < 3; i++) { /* over a sixteenth of the ring */
        struct chunk chunk = chunk_open(writer, 0);
        chunk_append(&chunk, packet_of("event", 3000));
        chunk_complete(&chunk, 0);
    }
    ck_assert_uint_eq(count_in(producer_next(hoarder, CLEAR), 1), 1);
    end_scenario(scene.daemon);
}

/* The writer answers each clear as Perfetto's would, by describing itself again. */
TW_TEST_ROWS(a_ring_that_turns_keeps_a_fresh_description_and_a_discard_buffer_needs_none, 2) {
    const struct scene scene =
        scene_with(tw_text("buffers { size_kb: 128 fill_policy: %s }" WANT_SOURCE,
                           row ? "DISCARD" : "RING_BUFFER"),
                   -1);
    struct producer *busy = producer_with_source("busy", TAKES_CLEARS);
    struct producer *idle = producer_with_source("idle", TAKES_CLEARS);
    struct writer *writer = producer_started_writer(busy);
    int n_clears = 0;
    for (int i = 0; i < 150; i++) {
        const bool is_cleared = strstr(producer_drain(busy), "clear");
        n_clears += is_cleared;
        writer_put(writer, packet_of(is_cleared || i == 0 ? "description" : "event", 3000));
    }
    TW_ASSERT_CONTAINS(labels_in(consumer_read(scene.consumer)), "description event");
    ck_assert(row ? n_clears == 0 : n_clears > 3);
    ASSERT_COMMANDS(idle, "memory setup start");
    end_scenario(scene.daemon);
}
