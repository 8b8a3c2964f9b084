/* The packets that the service itself writes into a trace. */
#include <sys/utsname.h>

#include "tests/service/rig/scenario.h"

/* What each packet holds, with a run of one kind named once. */
static const char *outline_of(struct tw_span trace) {
    static const struct {
        uint32_t field;
        const char *name;
    } kinds[] = {{6, "clocks"},    {36, "marker"},      {33, "config"}, {46, "trigger"},
                 {89, "uuid"},     {124, "provenance"}, {45, "system"}, {69, "event"},
                 {134, "session"}, {900, "data"},       {35, "stats"}};
    const char *outline = "", *last = NULL;
    for (size_t i = 0; i < count_in(trace, 1); i++) {
        for (size_t k = 0; k < TW_COUNT(kinds); k++) {
            if (count_in(nth_in(trace, 1, i).bytes, kinds[k].field) && kinds[k].name != last) {
                outline = tw_text("%s%s%s", outline, last ? " " : "", kinds[k].name);
                last = kinds[k].name;
            }
        }
    }
    return outline;
}

static const struct {
    const char *fields, *outline;
} switches[] = {
    {"", "clocks marker config uuid provenance system event trigger event data event stats"},
    {"disable_clock_snapshotting: true",
     "marker config uuid provenance system event trigger event data event stats"},
    {"disable_trace_config: true", "clocks marker uuid provenance system event data event stats"},
    {"disable_system_info: true",
     "clocks marker config uuid provenance event trigger event data event stats"},
    {"disable_service_events: true",
     "clocks marker config uuid provenance system trigger data stats"},
};

TW_TEST_ROWS(each_switch_removes_its_packets_and_no_others, TW_COUNT(switches)) {
    const struct scene scene = scene_with(
        tw_text(PLAIN_CONFIG
                "builtin_data_sources { %s } trigger_config { trigger_mode: STOP_TRACING "
                "trigger_timeout_ms: " NEVER_MS " triggers { name: 't' } }",
                switches[row].fields),
        -1);
    writer_write(scene.writer, "a");
    producer_trigger(scene.producer, "t");
    consumer_wait_end(scene.consumer);
    ck_assert_str_eq(outline_of(consumer_read(scene.consumer)), switches[row].outline);
    end_scenario(scene.daemon);
}

TW_TEST(a_later_read_repeats_nothing) {
    const struct scene scene =
        scene_with(PLAIN_CONFIG "builtin_data_sources { snapshot_interval_ms: " NEVER_MS " }", -1);
    consumer_read(scene.consumer);
    writer_write(scene.writer, "a");
    ck_assert_str_eq(outline_of(consumer_read(scene.consumer)), "data event");
    end_scenario(scene.daemon);
}

TW_TEST(each_snapshot_tick_brings_clocks_a_marker_and_statistics) {
    const struct scene scene =
        scene_with(PLAIN_CONFIG "builtin_data_sources { snapshot_interval_ms: 5 "
                                "primary_trace_clock: BUILTIN_CLOCK_MONOTONIC }",
                   -1);
    const struct tw_span clocks = first_payload(consumer_read(scene.consumer), 6);
    ck_assert_uint_eq(number_in(clocks, 2), 3);
    static const uint64_t ids[] = {6, 2, 4, 1, 3, 5};
    for (size_t i = 0; i < TW_COUNT(ids); i++)
        ck_assert_uint_eq(number_in(nth_in(clocks, 1, i).bytes, 1), ids[i]);
    TW_WAIT_UNTIL(strcmp(outline_of(consumer_read(scene.consumer)), "clocks marker event stats") ==
                  0);
    end_scenario(scene.daemon);
}

TW_TEST(the_services_packets_carry_its_uid_sequence_and_clock) {
    const struct scene scene = scene_with(PLAIN_CONFIG, -1);
    consumer_stop(scene.consumer);
    const struct tw_span trace = consumer_read(scene.consumer);
    ck_assert_str_eq(service_events_in(trace), "started all_started disabled read");
    for (size_t i = 0; i < count_in(trace, 1); i++) {
        const struct tw_span packet = nth_in(trace, 1, i).bytes;
        const bool is_marker = count_in(packet, 36);
        ck_assert(nth_in(packet, 3, 0).value == geteuid() && number_in(packet, 10) == 1);
        ck_assert_uint_eq(number_in(packet, 58), is_marker ? 0 : 6);
        if (is_marker)
            ck_assert_mem_eq(packet.data + packet.size - 16,
                             "\x82\x47\x7a\x76\xb2\x8d\x42\xba\x81\xdc\x33\x32\x6d\x57\xa0\x79",
                             16);
        if (count_in(packet, 69) || count_in(packet, 124))
            ck_assert_uint_gt(number_in(packet, 8), 0);
    }
    end_scenario(scene.daemon);
}

TW_TEST(the_header_describes_the_config_the_machine_and_the_sequences) {
    const char *config = PLAIN_CONFIG "trace_attributes { attribute { key: 'k' long_value: 1 } }";
    const struct scene scene = scene_with(config, -1);
    writer_write(scene.writer, "a");
    const struct tw_span trace = consumer_read(scene.consumer), system = first_payload(trace, 45);
    ck_assert(tw_span_equal(first_payload(trace, 33), config_of(config)));
    struct utsname kernel;
    ck_assert_int_eq(uname(&kernel), 0);
    ck_assert_str_eq(text_in(bytes_in(system, 1), 3), kernel.release);
    ck_assert_uint_eq(number_in(system, 6), (uint64_t)sysconf(_SC_PAGESIZE));
    ck_assert(number_in(system, 8) > 0 && number_in(system, 16) > 0);
    const struct tw_span sequence = bytes_in(bytes_in(first_payload(trace, 124), 2), 1);
    ck_assert(number_in(sequence, 1) == 2 && number_in(sequence, 2) == 1);
    end_scenario(scene.daemon);
}

static struct tw_span uuid_of(const char *config) {
    return first_payload(consumer_read(consumer_with_session(config)), 89);
}

TW_TEST(a_uuid_is_the_configs_or_a_random_one_of_version_4) {
    const struct tw_process daemon = tw_start_daemon("");
    ck_assert(tw_span_equal(uuid_of(ONE_BUFFER "trace_uuid_lsb: 8"),
                            JOIN(number_field(1, 0), number_field(2, 8))));
    const struct tw_span random = uuid_of(ONE_BUFFER);
    ck_assert(!tw_span_equal(random, uuid_of(ONE_BUFFER)));
    ck_assert(((number_in(random, 1) >> 12) & 15) == 4 && number_in(random, 2) >> 62 == 2);
    end_scenario(daemon);
}

TW_TEST(many_flushes_push_out_only_older_flushes) {
    const struct scene scene = scene_with(PLAIN_CONFIG, -1);
    for (int i = 0; i < 100; i++)
        link_call(scene.consumer->link, TW_RPC_FLUSH, NOTHING);
    const struct tw_span trace = consumer_read(scene.consumer);
    TW_ASSERT_CONTAINS(service_events_in(trace), "started all_started flush flushed");
    ck_assert_uint_eq(packets_with(trace, 69), 2 + 2 * 64 + 1);
    end_scenario(scene.daemon);
}

TW_TEST(other_sessions_are_noted_only_on_request) {
    const struct scene scene = scene_with(PLAIN_CONFIG "unique_session_name: 'older'", -1);
    struct consumer *curious = consumer_with_session(
        ONE_BUFFER "builtin_data_sources { enable_concurrent_session_events: true }");
    consumer_stop(consumer_with_session(ONE_BUFFER "unique_session_name: 'newer'"));
    const struct tw_span notes = payloads_in(consumer_read(curious), 134);
    const char *story = "";
    for (size_t i = 0; i < count_in(notes, 1); i++)
        story = tw_text("%s%s:%d ", story, text_in(nth_in(notes, 1, i).bytes, 2),
                        (int)number_in(nth_in(notes, 1, i).bytes, 1));
    ck_assert_str_eq(story, "older:3 newer:2 newer:3 newer:4 newer:1 ");
    ck_assert_uint_eq(packets_with(consumer_read(scene.consumer), 134), 0);
    end_scenario(scene.daemon);
}
