/* Changing a config, observing, capabilities and sessions by name, against each service. */
#include "proto/perfetto/consumer_port.pb.h"
#include "proto/perfetto/service_state.pb.h"
#include "proto/perfetto/trace_stats.pb.h"
#include "tests/client/fixture.h"

#define ONLY(producer)                                                                             \
    "buffers { size_kb: 1024 } "                                                                   \
    "data_sources { config { name: 'track_event' } producer_name_filter: '" producer "' }"

static bool has_data_source(void) {
    ck_assert_int_eq(tw_consumer_get_state(consumer, NULL, NULL), 0);
    return tw_wire_find(given(), perfetto_ServiceState_data_sources_tag).number;
}

static void join_as(const char *name) {
    ck_assert_int_eq(tw_init(&(struct tw_options){.size = sizeof(struct tw_options), .name = name}),
                     0);
    TW_WAIT_UNTIL(has_data_source());
}

static int change_to(const char *config) {
    const struct tw_consumer_setup_options options = {.size = sizeof options,
                                                      .config_text = config};
    return tw_consumer_change_config(consumer, &options, NULL, NULL);
}

TW_TEST_ROWS(a_changed_filter_lets_a_producer_in, N_SERVICES) {
    begin(row);
    join_as("db");
    ck_assert_int_eq(change_to(ONLY("db")), -ENOENT);
    ck_assert_int_eq(set_up(ONLY("web"), NULL), 0);
    ck_assert_int_eq(tw_consumer_start(consumer, NULL, NULL), 0);
    TW_INSTANT("test", "unrecorded");
    ck_assert_int_eq(change_to("data_surces {}"), -EINVAL);
    ck_assert_int_eq(change_to(ONLY("db")), 0);
    emit(64);
    ck_assert_int_eq(tw_consumer_stop(consumer, NULL, NULL), 0);
    ck_assert_uint_eq(count_read(), 64);
    ck_assert_int_eq(change_to(ONLY("db")), -EINVAL);
    end();
}

static const char *describe_event(struct tw_span event) {
    if (tw_wire_find(event, perfetto_ObservableEvents_all_data_sources_started_tag).value)
        return "all";
    const struct tw_span change =
        tw_wire_find(event, perfetto_ObservableEvents_instance_state_changes_tag).bytes;
    ck_assert(tw_span_is(tw_wire_find(change, perfetto_InstanceStateChange_producer_name_tag).bytes,
                         "db"));
    const uint64_t state = tw_wire_find(change, perfetto_InstanceStateChange_state_tag).value;
    return state == perfetto_InstanceState_INSTANCE_STARTED ? "started" : "stopped";
}

static const char *events_of_a_session(uint64_t kinds) {
    ck_assert_int_eq(tw_consumer_observe(consumer, kinds, NULL, NULL), 0);
    ck_assert_int_eq(set_up(CONFIG, NULL), 0);
    ck_assert_int_eq(tw_consumer_start(consumer, NULL, NULL), 0);
    ck_assert_int_eq(tw_consumer_stop(consumer, NULL, NULL), 0);
    const char *events = "";
    while (tw_consumer_next_event(consumer, NULL, NULL) == 0)
        events = tw_text("%s%s ", events, describe_event(given()));
    ck_assert_int_eq(tw_consumer_last_result(consumer)->code, -ENODATA);
    ck_assert_int_eq(tw_consumer_free_session(consumer, NULL, NULL), 0);
    return events;
}

TW_TEST_ROWS(observed_events_come_singly_and_in_order, N_SERVICES) {
    begin(row);
    join_as("db");
    ck_assert_int_eq(tw_consumer_observe(consumer, 8, NULL, NULL), -ENOTSUP);
    const char *events = events_of_a_session(TW_CONSUMER_EVENT_ALL_STARTED);
    ck_assert_str_eq(events, "all ");
    events = events_of_a_session(TW_CONSUMER_EVENT_INSTANCES | TW_CONSUMER_EVENT_ALL_STARTED);
    ck_assert_str_eq(events, "stopped started all stopped ");
    events = events_of_a_session(0);
    ck_assert_str_eq(events, "");
    end();
}

TW_TEST_ROWS(capabilities_include_cloning, N_SERVICES) {
    begin(row);
    ck_assert_int_eq(tw_consumer_get_capabilities(consumer, NULL, NULL), 0);
    ck_assert(tw_wire_find(given(), perfetto_Capabilities_has_clone_session_tag).value);
    end();
}

TW_TEST(another_consumers_session_is_flushed_and_counted_by_name_or_id) {
    begin(OURS);
    ck_assert_int_eq(set_up(CONFIG "unique_session_name: 'ring'", NULL), 0);
    emit(88);
    struct tw_consumer *owner = consumer;
    open_consumer(OURS);
    ck_assert_int_eq(tw_consumer_get_state(consumer, NULL, NULL), 0);
    const struct tw_span listed =
        tw_wire_find(given(), perfetto_ServiceState_tracing_sessions_tag).bytes;
    const struct tw_consumer_target by_id = {
        .size = sizeof by_id, .id = tw_wire_find(listed, perfetto_SessionState_id_tag).value};
    struct tw_consumer_target by_name = {.size = sizeof by_name, .name = "ring"};
    tw_consumer_flush_session(consumer, &by_id, 0, tell, "flush");
    ck_assert_int_eq(tw_consumer_flush_session(consumer, &by_name, 0, NULL, NULL), 0);
    ck_assert_int_eq(tw_consumer_get_session_stats(consumer, &by_id, NULL, NULL), 0);
    ck_assert_uint_eq(tw_wire_find(given(), perfetto_TraceStats_flushes_succeeded_tag).value, 2);
    ck_assert_int_eq(tw_consumer_read(owner, 0, collect, NULL, NULL), 0);
    ck_assert_uint_eq(count_collected(), 88);

    ck_assert_int_eq(tw_consumer_stop(owner, NULL, NULL), 0);
    ck_assert_int_eq(tw_consumer_flush_session(consumer, &by_name, 0, NULL, NULL), -ENOENT);
    ck_assert_int_eq(tw_consumer_get_session_stats(consumer, &by_name, NULL, NULL), 0);
    by_name.name = "rung";
    ck_assert_int_eq(tw_consumer_get_session_stats(consumer, &by_name, NULL, NULL), -ENOENT);
    by_name.name = tw_text("%200000s", "");
    ck_assert_int_eq(tw_consumer_get_session_stats(consumer, &by_name, NULL, NULL), -EINVAL);
    ck_assert_int_eq(tw_consumer_get_session_stats(consumer, NULL, NULL, NULL), -EINVAL);
    tw_consumer_free(owner);
    end();
}

TW_TEST(traced_cannot_reach_a_session_by_name) {
    begin(PERFETTOS);
    const struct tw_consumer_target target = {.size = sizeof target, .name = "ring"};
    ck_assert_int_eq(tw_consumer_flush_session(consumer, &target, 0, NULL, NULL), -ENOTSUP);
    ck_assert_int_eq(tw_consumer_get_session_stats(consumer, &target, NULL, NULL), -ENOTSUP);
    ck_assert_int_eq(tw_consumer_get_capabilities(consumer, NULL, NULL), 0);
    end();
}
