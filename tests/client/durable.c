/* Sessions that the daemon owns, the catalog, and resuming. */
#include <signal.h>

#include "proto/tracewire/catalog.pb.h"
#include "proto/tracewire/owned.pb.h"
#include "proto/tracewire/ports.pb.h"
#include "tests/client/fixture.h"

static const struct tw_consumer_setup_options ring = {.size = sizeof ring, .config_text = CONFIG};
static const struct tw_consumer_target target = {.size = sizeof target, .name = "ring"};

static int64_t given_number(uint32_t field) {
    return (int64_t)tw_wire_find(given(), field).value;
}

static size_t count_stored(int64_t session_id, int64_t trace_id) {
    tw_bytes_clear(&trace);
    ck_assert_int_eq(
        tw_consumer_read_stored_trace(consumer, session_id, trace_id, collect, NULL, NULL), 0);
    return count_collected();
}

TW_TEST(an_owned_session_goes_from_start_to_removal) {
    begin(OURS);
    ck_assert_int_eq(tw_consumer_start_session(consumer, "ring", &ring, NULL, NULL), 0);
    ck_assert_int_eq(tw_consumer_start_session(consumer, "ring", &ring, NULL, NULL), -EINVAL);
    emit(10);
    ck_assert_int_eq(tw_consumer_store_snapshot(consumer, &target, NULL, NULL), 0);
    const int64_t id = given_number(tracewire_OwnedSessionResponse_catalog_session_id_tag);
    const int64_t snapshot = given_number(tracewire_OwnedSessionResponse_catalog_trace_id_tag);
    ck_assert_int_eq(tw_consumer_remove_session(consumer, id, NULL, NULL), -EIO);
    emit(5);
    ck_assert_int_eq(tw_consumer_stop_session(consumer, &target, tell, "stopped"), 0);
    ck_assert_uint_eq(count_stored(id, 0), 15);
    ck_assert(story_has("stopped"));
    ck_assert_uint_eq(count_stored(id, snapshot), 10);

    ck_assert_int_eq(tw_consumer_describe_session(consumer, id, NULL, NULL), 0);
    const struct tw_span entry =
        tw_wire_find(given(), tracewire_DescribeSessionResponse_session_tag).bytes;
    ck_assert_uint_eq(tw_wire_find(entry, tracewire_CatalogSession_traces_tag).value, 2);
    ck_assert_int_eq(tw_consumer_remove_session(consumer, id, NULL, NULL), 0);
    ck_assert_int_eq(tw_consumer_describe_session(consumer, id, NULL, NULL), -EIO);
    end();
}

TW_TEST(a_kept_session_is_resumed_with_its_events) {
    begin(OURS);
    ck_assert_int_eq(set_up(CONFIG, NULL), 0);
    ck_assert_int_eq(tw_consumer_keep_session(consumer, NULL, NULL), 0);
    const uint64_t key = (uint64_t)given_number(tracewire_ResumeResponse_key_tag);
    emit(10);
    ck_assert_int_eq(tw_consumer_flush(consumer, 0, NULL, NULL), 0);
    tw_signal_and_wait(daemon_process, SIGKILL);
    ck_assert_int_eq(tw_consumer_wait(consumer, NULL, NULL), -ECONNRESET);
    tw_consumer_free(consumer);

    begin(OURS);
    ck_assert_int_eq(tw_consumer_resume_session(consumer, key + 1, 0, NULL, NULL), -ENOENT);
    ck_assert_int_eq(tw_consumer_resume_session(consumer, key, 1, NULL, NULL), -ENOENT);
    ck_assert_int_eq(tw_consumer_resume_session(consumer, key, 0, NULL, NULL), 0);
    ck_assert_int_eq(given_number(tracewire_ResumeResponse_offset_tag), 0);
    const struct tw_consumer_list_options by_key = {.size = sizeof by_key, .key = key};
    ck_assert_int_eq(tw_consumer_list_sessions(consumer, &by_key, NULL, NULL), 0);
    ck_assert_uint_gt(given().size, 0);
    ck_assert_int_eq(tw_consumer_stop(consumer, NULL, NULL), 0);
    ck_assert_uint_eq(count_read(), 10);
    end();
}

TW_TEST(traced_has_none_of_it) {
    begin(PERFETTOS);
    ck_assert_int_eq(tw_consumer_start_session(consumer, "ring", &ring, NULL, NULL), -ENOTSUP);
    ck_assert_int_eq(tw_consumer_describe_session(consumer, 1, NULL, NULL), -ENOTSUP);
    ck_assert_int_eq(set_up(CONFIG, NULL), 0);
    ck_assert_int_eq(tw_consumer_keep_session(consumer, NULL, NULL), -ENOTSUP);
    end();
}
