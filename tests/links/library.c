/* Holding and reclaiming a session through the consumer library. */
#include <errno.h>
#include <tracewire-consumer.h>

#include "common/wire/reader.h"
#include "proto/tracewire/ports.pb.h"
#include "tests/links/rig.h"
#include "tests/tls/rig.h"

enum {
    GRACE_MS = 600000
};

static struct tw_consumer *connect_as(struct tw_remote_daemon daemon, const char *credentials) {
    const struct tw_consumer_options options = {
        .size = sizeof options, .remote = daemon.address, .credentials = credentials};
    struct tw_consumer *consumer;
    ck_assert_int_eq(tw_consumer_new(&consumer, &options), 0);
    return consumer;
}

static uint64_t given(const struct tw_consumer *consumer, uint32_t field) {
    const struct tw_consumer_result *result = tw_consumer_last_result(consumer);
    return tw_wire_find(tw_span_of(result->data, result->data_size), field).value;
}

static int reclaim(struct tw_consumer *consumer, uint64_t key, uint64_t received_bytes) {
    const struct tw_consumer_reclaim_options options = {
        .size = sizeof options, .key = key, .grace_ms = GRACE_MS, .received_bytes = received_bytes};
    return tw_consumer_reclaim_session(consumer, &options, NULL, NULL);
}

static int count_bytes(void *user, const void *data, size_t size) {
    (void)data;
    *(uint64_t *)user += size;
    return 0;
}

TW_TEST(only_its_owner_takes_a_session_from_a_live_link_and_only_at_a_sound_offset) {
    const struct tw_remote_daemon daemon = tw_start_remote_daemon("");
    tw_issue("bob", "recorder");
    struct tw_consumer *first = connect_as(daemon, "alice"), *second = connect_as(daemon, "alice");
    struct tw_consumer *stranger = connect_as(daemon, "bob");
    const struct tw_consumer_setup_options setup = {.size = sizeof setup,
                                                    .config_text = TW_TRACK_EVENT_CONFIG};
    ck_assert_int_eq(tw_consumer_setup(first, &setup, NULL, NULL), 0);
    ck_assert_int_eq(tw_consumer_hold_session(first, GRACE_MS, NULL, NULL), 0);
    const uint64_t key = given(first, tracewire_ResumeResponse_key_tag);
    uint64_t received = 0;
    ck_assert_int_eq(tw_consumer_read(first, 0, count_bytes, NULL, &received), 0);
    ck_assert_uint_gt(received, 0);

    ck_assert_int_eq(reclaim(stranger, key, received), -ENOENT);
    ck_assert_int_eq(reclaim(second, key, received - 1), -ENOENT);
    TW_ASSERT_CONTAINS(tw_consumer_last_result(second)->message, "has been acknowledged");
    ck_assert_int_eq(tw_consumer_get_stats(first, NULL, NULL), 0);

    ck_assert_int_eq(reclaim(second, key, received), 0);
    ck_assert_uint_eq(given(second, tracewire_ResumeResponse_offset_tag), received);
    ck_assert_int_eq(tw_consumer_get_stats(first, NULL, NULL), -ECONNRESET);
    ck_assert_int_eq(tw_consumer_read(second, 0, count_bytes, NULL, &received), 0);
    ck_assert_int_eq(tw_consumer_free_session(second, NULL, NULL), 0);
    ck_assert_uint_eq(tw_count_sessions(), 0);
    tw_consumer_free(first);
    tw_consumer_free(second);
    tw_consumer_free(stranger);
    tw_stop_daemon(daemon.process);
}
