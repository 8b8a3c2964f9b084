/* Start, stop and snapshot triggers. */
#include "tests/service/rig/scenario.h"

#define TRIGGERED(mode, rules)                                                                     \
    PLAIN_CONFIG "trigger_config { trigger_timeout_ms: " NEVER_MS " trigger_mode: " mode " " rules \
                 " } "
#define AT_ONCE "triggers { name: 'now' } "
#define SOON "triggers { name: 'soon' stop_delay_ms: " SHORT " } "
#define LATE "triggers { name: 'late' stop_delay_ms: " NEVER_MS " } "

TW_TEST(a_start_trigger_starts_the_session_for_its_delay) {
    const struct tw_process daemon = tw_start_daemon("");
    struct producer *producer = producer_with_source("producer", NO_FLUSH);
    struct consumer *consumer = consumer_with_session(TRIGGERED("START_TRACING", SOON LATE));
    producer_trigger(producer, "unknown");
    ASSERT_COMMANDS(producer, "memory setup");
    const uint64_t fired_ms = tw_monotonic_ms();
    link_call(producer->link, TW_RPC_ACTIVATE_TRIGGERS,
              JOIN(text_field(1, "soon"), text_field(1, "late")));
    ck_assert_str_eq(consumer_wait_end(consumer), "");
    ASSERT_WAITED(fired_ms, SHORT_MS);
    ASSERT_COMMANDS(producer, "start stop");

    const struct tw_span trace = consumer_read(consumer), trigger = first_payload(trace, 46);
    ck_assert_uint_eq(packets_with(trace, 46), 2);
    ck_assert_str_eq(text_in(trigger, 1), "soon");
    ck_assert_str_eq(text_in(trigger, 2), "producer");
    ck_assert_uint_eq(number_in(trigger, 3), geteuid());
    ck_assert_uint_eq(number_in(trigger, 4), SHORT_MS);
    ck_assert_uint_eq(number_in(first_payload(trace, 33), 3), SHORT_MS);
    end_scenario(daemon);
}

TW_TEST_ROWS(a_session_started_without_a_delay_or_by_hand_has_no_duration, 2) {
    const struct tw_process daemon = tw_start_daemon("");
    struct producer *producer = producer_with_source("producer", NO_FLUSH);
    struct consumer *consumer = consumer_with_session(TRIGGERED("START_TRACING", AT_ONCE));
    if (row == 0)
        producer_trigger(producer, "now");
    else
        link_call(consumer->link, TW_RPC_START_TRACING, NOTHING);
    consumer_wait_end(consumer_with_session(ONE_BUFFER "duration_ms: " SHORT));
    ASSERT_COMMANDS(producer, "memory setup start");
    ck_assert_uint_eq(number_in(nth_in(consumer_state(consumer), 6, 0).bytes, 6), 0);
    end_scenario(daemon);
}

static const struct {
    const char *mode, *commands;
} time_outs[] = {
    {"START_TRACING", "memory setup stop"},
    {"STOP_TRACING", "memory setup start flush stop"},
    {"CLONE_SNAPSHOT", "memory setup start flush stop"},
};

TW_TEST_ROWS(an_untriggered_session_times_out_and_reads_as_entirely_empty, TW_COUNT(time_outs)) {
    const struct tw_process daemon = tw_start_daemon("");
    struct producer *producer = producer_with_source("producer", NOTHING);
    struct consumer *consumer = consumer_with_session(tw_text(
        PLAIN_CONFIG
        "flush_timeout_ms: 1 trigger_config { trigger_timeout_ms: 1 trigger_mode: %s " AT_ONCE "}",
        time_outs[row].mode));
    ck_assert_str_eq(consumer_wait_end(consumer), "");
    ASSERT_COMMANDS(producer, time_outs[row].commands);
    ck_assert_uint_eq(consumer_read(consumer).size, 0);
    end_scenario(daemon);
}

TW_TEST(the_first_stop_trigger_ends_the_session_after_its_delay) {
    const struct scene scene = scene_with(TRIGGERED("STOP_TRACING", SOON LATE), -1);
    writer_write(scene.writer, "before");
    ck_assert_uint_eq(consumer_read(scene.consumer).size, 0);
    const uint64_t fired_ms = tw_monotonic_ms();
    producer_trigger(scene.producer, "soon");
    producer_trigger(scene.producer, "late");
    ck_assert_str_eq(consumer_wait_end(scene.consumer), "");
    ASSERT_WAITED(fired_ms, SHORT_MS);
    const struct tw_span trace = consumer_read(scene.consumer);
    ck_assert_str_eq(labels_in(trace), "before");
    ck_assert_uint_eq(packets_with(trace, 46), 2);
    ck_assert_uint_eq(number_in(first_payload(trace, 33), 3), 600000);
    TW_ASSERT_CONTAINS(service_events_in(trace), "flushed disabled");
    end_scenario(scene.daemon);
}

TW_TEST(a_stop_trigger_survives_a_deferred_start_during_its_delay) {
    const struct tw_process daemon = tw_start_daemon("");
    struct consumer *consumer = consumer_with_session(TRIGGERED(
        "STOP_TRACING", "triggers { name: 't' stop_delay_ms: 100 }") "deferred_start: true");
    producer_trigger(producer_open("producer", NOTHING, -1), "t");
    link_call(consumer->link, TW_RPC_START_TRACING, NOTHING);
    ck_assert_str_eq(consumer_wait_end(consumer), "");
    end_scenario(daemon);
}

TW_TEST_ROWS(each_snapshot_trigger_tells_the_consumer_which_then_clones, 2) {
    const struct scene scene =
        scene_with(row ? TRIGGERED("STOP_TRACING use_clone_snapshot_if_available: true", SOON)
                       : TRIGGERED("CLONE_SNAPSHOT", SOON),
                   -1);
    consumer_observe(scene.consumer, 4);
    writer_write(scene.writer, "a");
    for (int i = 0; i < 2; i++) {
        const uint64_t fired_ms = tw_monotonic_ms();
        producer_trigger(scene.producer, "soon");
        const struct tw_span hit = bytes_in(consumer_next_event(scene.consumer), 3);
        ASSERT_WAITED(fired_ms, SHORT_MS);
        ck_assert_str_eq(text_in(hit, 2), "soon");
        ck_assert_str_eq(text_in(hit, 3), "producer");
        ck_assert_uint_eq(number_in(hit, 6), SHORT_MS);
        const struct tw_span trace = consumer_read(
            consumer_with_clone(JOIN(number_field(1, number_in(hit, 1)), text_field(5, "soon"),
                                     number_field(8, number_in(hit, 5))),
                                -1));
        ck_assert_str_eq(labels_in(trace), "a");
        ck_assert_uint_eq(packets_with(trace, 46), 1);
        ck_assert_str_eq(text_in(first_payload(trace, 113), 1), "soon");
    }
    ck_assert_uint_eq(consumer_read(scene.consumer).size, 0);
    ck_assert(!consumer_has_ended(scene.consumer));
    end_scenario(scene.daemon);
}

static size_t take_triggers(struct consumer *consumer) {
    return packets_with(consumer_read(consumer), 46);
}

#define RULE(fields)                                                                               \
    TRIGGERED("STOP_TRACING", "triggers { name: 't' stop_delay_ms: " NEVER_MS " " fields " }")

TW_TEST(a_triggers_pattern_must_match_the_whole_producer_name) {
    const struct scene scene = scene_with(RULE("producer_name_regex: 'pro.'"), -1);
    producer_trigger(scene.producer, "t");
    ck_assert_uint_eq(take_triggers(scene.consumer), 0);
    producer_trigger(producer_open("prod", NOTHING, -1), "t");
    ck_assert_uint_eq(take_triggers(scene.consumer), 1);
    end_scenario(scene.daemon);
}

TW_TEST(the_daily_cap_counts_across_sessions) {
    const struct scene scene = scene_with(RULE("max_per_24_h: 2"), -1);
    for (int i = 0; i < 5; i++)
        producer_trigger(scene.producer, "t");
    ck_assert_uint_eq(take_triggers(scene.consumer), 2);
    struct consumer *later = consumer_with_session(RULE("max_per_24_h: 3"));
    for (int i = 0; i < 5; i++)
        producer_trigger(scene.producer, "t");
    ck_assert_uint_eq(take_triggers(later), 1);
    end_scenario(scene.daemon);
}

TW_TEST(each_session_skips_triggers_with_its_own_probability) {
    const struct scene scene = scene_with(RULE(""), -1);
    struct consumer *never = consumer_with_session(RULE("skip_probability: 1"));
    struct consumer *mostly = consumer_with_session(RULE("skip_probability: 0.25"));
    for (int i = 0; i < 400; i++)
        producer_trigger(scene.producer, "t");
    ck_assert_uint_eq(take_triggers(scene.consumer), 400);
    ck_assert_uint_eq(take_triggers(never), 0);
    ck_assert_int_lt(abs((int)take_triggers(mostly) - 300), 70); /* eight standard deviations */
    end_scenario(scene.daemon);
}
