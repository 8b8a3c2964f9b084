/* Snapshots of a running session. */
#include "tests/service/rig/scenario.h"

#define FIRST_SESSION number_field(1, 1)
#define BUGREPORT number_field(1, UINT64_MAX)

static const char *refusal_of_clone(struct consumer *consumer, struct tw_span request) {
    const struct tw_span response = consumer_clone(consumer, request, -1);
    ck_assert_uint_eq(number_in(response, 1), false);
    return text_in(response, 2);
}

TW_TEST_ROWS(a_clone_by_id_or_name_has_what_is_unread_and_leaves_the_source_alone, 2) {
    const struct scene scene = scene_with(PLAIN_CONFIG "unique_session_name: 'ring'", -1);
    writer_write(scene.writer, "read");
    ASSERT_READS(scene.consumer, "read");
    writer_write(scene.writer, "shared");
    struct consumer *clone = consumer_with_clone(row ? text_field(4, "ring") : FIRST_SESSION, -1);
    writer_write(scene.writer, "later");
    ASSERT_READS(clone, "shared");
    ASSERT_READS(scene.consumer, "shared later");
    ck_assert_str_eq(text_in(nth_in(consumer_state(clone), 6, 1).bytes, 3), "CLONED_READ_ONLY");
    end_scenario(scene.daemon);
}

TW_TEST(a_clone_is_a_whole_trace_with_half_a_new_uuid_and_outlives_its_source) {
    const struct scene scene = scene_with(PLAIN_CONFIG "trace_uuid_msb: 7 trace_uuid_lsb: 8", -1);
    writer_write(scene.writer, "a");
    struct consumer *clone = consumer_open();
    const struct tw_span response = consumer_clone(clone, FIRST_SESSION, -1);
    link_call(scene.consumer->link, TW_RPC_FREE_BUFFERS, NOTHING);
    const struct tw_span trace = consumer_read(clone), uuid = first_payload(trace, 89);
    ck_assert_str_eq(labels_in(trace), "a");
    ck_assert_uint_ne(number_in(uuid, 1), 7);
    ck_assert_uint_eq(number_in(uuid, 1), number_in(response, 3));
    ck_assert(number_in(uuid, 2) == 8 && number_in(response, 4) == 8);
    ck_assert_str_eq(service_events_in(trace),
                     "started all_started clone flush flushed cloned read");
    ck_assert(packets_with(trace, 33) == 1 && packets_with(trace, 6) > 0);
    ck_assert_uint_eq(number_in(first_payload(trace, 35), 15), 1);
    end_scenario(scene.daemon);
}

TW_TEST(a_clone_of_a_source_that_was_read_still_has_its_clocks) {
    const struct scene scene = scene_with(PLAIN_CONFIG, -1);
    consumer_read(scene.consumer);
    ck_assert_uint_gt(packets_with(consumer_read(consumer_with_clone(FIRST_SESSION, -1)), 6), 0);
    end_scenario(scene.daemon);
}

TW_TEST_ROWS(a_failed_flush_or_a_stopped_source_does_not_fail_the_clone, 2) {
    const struct scene scene = scene_with(PLAIN_CONFIG "flush_timeout_ms: 1", -1);
    producer_with_source("mute", NOTHING);
    writer_write(scene.writer, "a");
    if (row)
        consumer_stop(scene.consumer);
    struct consumer *clone = consumer_with_clone(FIRST_SESSION, -1);
    ck_assert_uint_eq(number_in(consumer_stats(clone), 15), 2);
    ASSERT_READS(clone, "a");
    end_scenario(scene.daemon);
}

TW_TEST(a_clone_is_refused_with_its_reason) {
    const struct scene scene = scene_with(PLAIN_CONFIG "unique_session_name: 'ring'", -1);
    struct consumer *consumer = consumer_open();
    TW_ASSERT_CONTAINS(refusal_of_clone(consumer, number_field(1, 9)), "no session 9");
    TW_ASSERT_CONTAINS(refusal_of_clone(consumer, text_field(4, "rng")), "did you mean 'ring'");
    TW_ASSERT_CONTAINS(refusal_of_clone(consumer, BUGREPORT), "bugreport_score");
    TW_ASSERT_CONTAINS(refusal_of_clone(scene.consumer, FIRST_SESSION), "already has a session");
    consumer_with_session(ONE_BUFFER "write_into_file: true output_path: 'trace'");
    TW_ASSERT_CONTAINS(refusal_of_clone(consumer, number_field(1, 2)), "pass a file");
    end_scenario(scene.daemon);
}

TW_TEST(only_root_and_the_owner_may_clone) {
    const struct scene scene =
        scene_with(PLAIN_CONFIG "unique_session_name: 'ring' bugreport_score: 1", -1);
    link_next_as(OTHER_UID);
    struct consumer *stranger = consumer_open();
    TW_ASSERT_CONTAINS(refusal_of_clone(stranger, FIRST_SESSION), "no session 1");
    TW_ASSERT_CONTAINS(refusal_of_clone(stranger, text_field(4, "ring")), "no session named");
    TW_ASSERT_CONTAINS(refusal_of_clone(stranger, BUGREPORT), "bugreport_score");
    consumer_enable(stranger, ONE_BUFFER, -1);
    consumer_with_clone(number_field(1, 2), -1);
    link_next_as(OTHER_UID);
    consumer_with_clone(number_field(1, 2), -1);
    end_scenario(scene.daemon);
}

TW_TEST(a_bug_report_takes_the_started_session_with_the_best_score) {
    const struct tw_process daemon = tw_start_daemon("");
    struct producer *producer = producer_with_source("producer", NOTHING);
    consumer_with_session(ONE_BUFFER "bugreport_score: 1");
    consumer_with_session(PLAIN_CONFIG "bugreport_score: 3 trace_uuid_lsb: 42");
    consumer_with_session(ONE_BUFFER "bugreport_score: 2");
    consumer_with_session(ONE_BUFFER "bugreport_score: 4 deferred_start: true");
    struct link *link = consumer_open()->link;
    const uint64_t id = link_send(link, TW_RPC_CLONE_SESSION, BUGREPORT, -1);
    ck_assert_uint_eq(number_in(producer_ack_flush(producer), 3), 0x113);
    ck_assert_uint_eq(number_in(link_collect(link, id), 4), 42);
    end_scenario(daemon);
}

TW_TEST(a_transferred_buffer_is_cleared_flushed_apart_and_handed_over) {
    const struct scene scene = scene_with(
        PLAIN_CONFIG
        "buffers { size_kb: 64 transfer_on_clone: true clear_before_clone: true } "
        "data_sources { config { name: 'dump' target_buffer: 1 } } flush_timeout_ms: " NEVER_MS,
        -1);
    producer_register(scene.producer, "dump", NOTHING);
    struct writer *dump = producer_started_writer(scene.producer);
    writer_write(scene.writer, "ring");
    writer_write(dump, "stale");
    struct consumer *clone = consumer_open();
    const uint64_t id = link_send(clone->link, TW_RPC_CLONE_SESSION, FIRST_SESSION, -1);
    link_sync(clone->link);
    writer_write(scene.writer, "later");
    writer_write(dump, "fresh");
    ck_assert_uint_eq(number_in(producer_ack_flush(scene.producer), 3), 0x13);
    ck_assert_uint_eq(number_in(link_collect(clone->link, id), 1), true);
    ASSERT_READS(clone, "ring !fresh");
    writer_write(dump, "next");
    ASSERT_READS(scene.consumer, "ring later !next");
    end_scenario(scene.daemon);
}

TW_TEST_ROWS(a_clone_fails_if_its_source_goes_and_is_forgotten_if_its_consumer_does, 2) {
    const struct scene scene = scene_with(PLAIN_CONFIG "flush_timeout_ms: " NEVER_MS, -1);
    struct producer *slow = producer_with_source("slow", NOTHING);
    struct link *link = consumer_open()->link;
    const uint64_t id = link_send(link, TW_RPC_CLONE_SESSION, FIRST_SESSION, -1);
    link_sync(link);
    if (row == 0) {
        link_close(scene.consumer->link);
        TW_ASSERT_CONTAINS(text_in(link_collect(link, id), 2), "destroyed");
    } else {
        link_close(link);
        producer_ack_flush(slow);
        TW_WAIT_UNTIL(count_sessions(scene.consumer) == 1);
        consumer_stop(scene.consumer);
    }
    end_scenario(scene.daemon);
}

TW_TEST(a_clone_of_a_file_session_has_every_packet_once) {
    const struct scene scene = scene_with(
        PLAIN_CONFIG "write_into_file: true file_write_period_ms: 100", new_trace_file("source"));
    writer_write(scene.writer, "written");
    TW_WAIT_UNTIL(file_has("source", "written"));
    writer_write(scene.writer, "buffered");
    const struct tw_span response =
        consumer_clone(consumer_open(), FIRST_SESSION, new_trace_file("clone"));
    ck_assert(number_in(response, 1) && number_in(response, 5));
    ck_assert_str_eq(labels_in(file_content("clone")), "written buffered");
    writer_write(scene.writer, "later");
    consumer_stop(scene.consumer);
    ck_assert_str_eq(labels_in(file_content("source")), "written buffered later");
    end_scenario(scene.daemon);
}
