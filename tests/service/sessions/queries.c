/* What the service tells about itself: state, capabilities and statistics. */
#include "tests/service/rig/scenario.h"

TW_TEST(the_state_lists_producers_sources_and_sessions) {
    const struct tw_process daemon = tw_start_daemon("");
    struct producer *producer = producer_open("app", text_field(8, "v1"), -1);
    producer_register(producer, SOURCE, text_field(7777, "unknown"));
    struct consumer *consumer = consumer_with_session(
        PLAIN_CONFIG "buffers { size_kb: 8 } unique_session_name: 'one' bugreport_score: 5 "
                     "bugreport_filename: 'a.trace' duration_ms: " NEVER_MS);
    consumer_with_session(ONE_BUFFER "deferred_start: true");
    const struct tw_span state = consumer_state(consumer), app = bytes_in(state, 1);
    ck_assert(number_in(state, 3) == 2 && number_in(state, 4) == 1 && number_in(state, 7));
    TW_ASSERT_CONTAINS(text_in(state, 5), "tracewire");
    ck_assert_str_eq(text_in(app, 2), "app");
    ck_assert_str_eq(text_in(app, 4), "v1");
    ck_assert(number_in(app, 3) == geteuid() && number_in(app, 5) == (uint64_t)getpid());
    ck_assert_uint_eq(number_in(bytes_in(state, 2), 2), number_in(app, 1));
    ck_assert_str_eq(text_in(bytes_in(bytes_in(state, 2), 1), 7777), "unknown");

    const struct tw_span session = nth_in(state, 6, 0).bytes;
    ck_assert(number_in(session, 1) == 1 && number_in(session, 2) == geteuid());
    ck_assert_str_eq(text_in(session, 4), "one");
    ck_assert(nth_in(session, 5, 0).value == 1024 && nth_in(session, 5, 1).value == 8);
    ck_assert(number_in(session, 6) == 600000 && number_in(session, 7) == 1);
    ck_assert(number_in(session, 8) > 0 && number_in(session, 9) == 5 && number_in(session, 11));
    ck_assert_str_eq(text_in(session, 10), "a.trace");

    const struct tw_span brief =
        bytes_in(link_call(consumer->link, TW_RPC_QUERY_SERVICE_STATE, number_field(1, 1)), 1);
    ck_assert(count_in(brief, 1) == 0 && count_in(brief, 2) == 0 && count_in(brief, 6) == 2);
    end_scenario(daemon);
}

TW_TEST(a_large_state_is_split_between_data_sources) {
    const struct tw_process daemon = tw_start_daemon("");
    struct producer *producer = producer_open("app", NOTHING, -1);
    for (int i = 0; i < 10; i++)
        ck_assert_str_eq(producer_register(producer, tw_text("s%d", i), packet_of("x", 60000)), "");
    const struct tw_span state = consumer_state(consumer_open());
    ck_assert_uint_eq(count_in(state, 2), 10);
    for (size_t i = 0; i < 10; i++)
        ck_assert_str_eq(text_in(bytes_in(nth_in(state, 2, i).bytes, 1), 1), tw_text("s%zu", i));
    end_scenario(daemon);
}

static const char *complaint_of(struct consumer *consumer, enum tw_method method,
                                const char *name) {
    return text_in(link_call(consumer->link, method, text_field(1, name)), 1);
}

TW_TEST(a_user_sees_only_their_own_sessions_and_root_all) {
    const struct scene scene = scene_with(PLAIN_CONFIG "unique_session_name: 'roots'", -1);
    link_next_as(OTHER_UID);
    struct consumer *stranger = consumer_with_session(ONE_BUFFER);
    const struct tw_span state = consumer_state(stranger);
    ck_assert(number_in(state, 3) == 2 && count_in(state, 6) == 1);
    ck_assert_uint_eq(number_in(bytes_in(state, 6), 2), OTHER_UID);
    ck_assert_uint_eq(count_in(consumer_state(scene.consumer), 6), 2);
    TW_ASSERT_CONTAINS(complaint_of(stranger, TW_RPC_FLUSH_SESSION, "roots"), "no session");
    TW_ASSERT_CONTAINS(complaint_of(stranger, TW_RPC_GET_SESSION_STATS, "roots"), "no session");
    end_scenario(scene.daemon);
}

TW_TEST(a_connection_with_no_session_gets_capabilities_and_harmless_answers) {
    const struct tw_process daemon = tw_start_daemon("");
    struct consumer *consumer = consumer_open();
    ck_assert(
        tw_span_equal(bytes_in(link_call(consumer->link, TW_RPC_QUERY_CAPABILITIES, NOTHING), 1),
                      JOIN(number_field(1, 1), number_field(2, 1), number_field(2, 2),
                           number_field(2, 4), number_field(3, 1), number_field(4, 1))));
    static const enum tw_method harmless[] = {TW_RPC_START_TRACING, TW_RPC_DISABLE_TRACING,
                                              TW_RPC_FREE_BUFFERS, TW_RPC_READ_BUFFERS,
                                              TW_RPC_CHANGE_TRACE_CONFIG};
    for (size_t i = 0; i < TW_COUNT(harmless); i++)
        ck_assert_uint_eq(link_call(consumer->link, harmless[i], NOTHING).size, 0);
    ck_assert(!link_try(consumer->link, TW_RPC_GET_TRACE_STATS, NOTHING));
    TW_ASSERT_CONTAINS(
        text_in(link_call(consumer->link, TW_RPC_SAVE_TRACE_FOR_BUGREPORT, NOTHING), 2),
        "obsolete");
    end_scenario(daemon);
}

TW_TEST(statistics_count_the_service_the_session_and_each_buffer) {
    const struct scene scene = scene_with(PLAIN_CONFIG "buffers { size_kb: 8 }", -1);
    writer_write(scene.writer, "a");
    writer_write(scene.writer, "b");
    writer_put(scene.writer, number_field(10, 1));
    link_call(scene.consumer->link, TW_RPC_FLUSH, NOTHING);
    ASSERT_READS(scene.consumer, "a b");
    const struct tw_span stats = consumer_stats(scene.consumer), buffer = nth_in(stats, 1, 0).bytes;
    static const struct {
        uint32_t field;
        uint64_t value;
    } counts[] = {{2, 1}, {3, 1},  {4, 1},  {5, 1},  {6, 1},  {7, 2}, {8, 0},
                  {9, 0}, {10, 1}, {12, 1}, {13, 1}, {14, 0}, {15, 0}};
    for (size_t i = 0; i < TW_COUNT(counts); i++)
        ck_assert_msg(number_in(stats, counts[i].field) == counts[i].value, "field %u",
                      counts[i].field);
    ck_assert_uint_eq(number_in(buffer, 12), 1024 * TW_KIB);
    ck_assert(number_in(buffer, 2) == 3 && number_in(buffer, 17) == 3);
    ck_assert(number_in(buffer, 1) > 0 && number_in(buffer, 14) == number_in(buffer, 1));
    ck_assert_uint_eq(number_in(nth_in(stats, 1, 1).bytes, 12), 8 * TW_KIB);
    ck_assert_uint_eq(count_in(stats, 17), 10);
    ck_assert_uint_eq(number_in(bytes_in(stats, 18), 1), 2);
    ck_assert_uint_eq(bytes_in(bytes_in(stats, 18), 2).size, 11);
    end_scenario(scene.daemon);
}

TW_TEST(histograms_can_be_switched_off) {
    const struct scene scene = scene_with(
        PLAIN_CONFIG "builtin_data_sources { disable_chunk_usage_histograms: true }", -1);
    writer_write(scene.writer, "a");
    ck_assert_uint_eq(count_in(consumer_stats(scene.consumer), 18), 0);
    end_scenario(scene.daemon);
}

TW_TEST_ROWS(a_full_buffer_accounts_for_every_chunk_it_loses, 2) {
    const struct scene scene =
        scene_with(tw_text("buffers { size_kb: 32 fill_policy: %s }" WANT_SOURCE,
                           row ? "DISCARD" : "RING_BUFFER"),
                   -1);
    for (int i = 0; i < 30; i++)
        writer_put(scene.writer, packet_of("p", 3000));
    const size_t n_kept = packets_with(consumer_read(scene.consumer), 900);
    ck_assert(n_kept > 0 && n_kept < 30);
    ck_assert_uint_eq(number_in(bytes_in(consumer_stats(scene.consumer), 1), row ? 18 : 3),
                      30 - n_kept);
    end_scenario(scene.daemon);
}

TW_TEST(another_connection_can_flush_a_session_and_read_its_statistics) {
    const struct scene scene =
        scene_with(PLAIN_CONFIG "unique_session_name: 'ring' flush_timeout_ms: " NEVER_MS, -1);
    struct producer *producer = producer_with_source("flushed", NOTHING);
    struct consumer *other = consumer_open();
    const uint64_t id = link_send(other->link, TW_RPC_FLUSH_SESSION, text_field(1, "ring"), -1);
    ck_assert_uint_eq(number_in(producer_ack_flush(producer), 3), 0x24);
    ck_assert_str_eq(text_in(link_collect(other->link, id), 1), "");
    ck_assert(
        !link_try(other->link, TW_RPC_FLUSH_SESSION, JOIN(number_field(2, 1), number_field(3, 1))));
    const struct tw_span stats =
        bytes_in(link_call(other->link, TW_RPC_GET_SESSION_STATS, number_field(2, 1)), 2);
    ck_assert(number_in(stats, 13) == 1 && number_in(stats, 14) == 1);
    TW_ASSERT_CONTAINS(complaint_of(other, TW_RPC_GET_SESSION_STATS, "rng"), "did you mean 'ring'");
    consumer_stop(scene.consumer);
    TW_ASSERT_CONTAINS(complaint_of(other, TW_RPC_FLUSH_SESSION, "ring"), "not recording");
    end_scenario(scene.daemon);
}
