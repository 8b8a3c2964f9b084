/* Configs that are refused, by themselves or beside other sessions, and fields that are ignored. */
#include <sys/resource.h>

#include "tests/service/rig/scenario.h"

#define GUARDED "enable_extra_guardrails: true "
#define SOURCE_WITH(fields) "data_sources { config { name: 's' " fields " } } "
#define TRIGGERS(fields) ONE_BUFFER "trigger_config { " fields " } "
#define TIMEOUT " trigger_timeout_ms: 1000 "

static const struct {
    const char *config, *cause;
} refusals[] = {
    {WANT_SOURCE, "no buffer"},
    {"buffers {}", "size_kb 0"},
    {"buffers { size_kb: 4194304 }", "size_kb 4194304"},
    {"buffers { size_kb: 4 name: 'a' } buffers { size_kb: 4 name: 'a' }", "named 'a'"},
    {ONE_BUFFER SOURCE_WITH("target_buffer: 1"), "target_buffer 1"},
    {"buffers { size_kb: 4 name: 'ring' }" SOURCE_WITH("target_buffer_name: 'rng'"), "use 'ring'"},
    {"buffers { size_kb: 4 name: 'a' }" ONE_BUFFER SOURCE_WITH(
         "target_buffer_name: 'a' target_buffer: 1"),
     "disagree"},
    {ONE_BUFFER "data_sources { producer_name_regex_filter: '[' }", "producer_name_regex_filter"},
    {ONE_BUFFER "duration_ms: 604800001", "duration_ms"},
    {ONE_BUFFER "trace_filter {}", "trace_filter"},
    {ONE_BUFFER "trace_filter { bytecode_v2: 'x' }", "trace_filter"},
    {ONE_BUFFER "bugreport_filename: '../x'", "bugreport_filename"},
    {ONE_BUFFER "write_into_file: true", "output_path"},
    {ONE_BUFFER "write_into_file: true output_path: 'no/folder'", "'no/folder'"},
    {ONE_BUFFER "priority_boost {}", "priority_boost"},
    {ONE_BUFFER "priority_boost { policy: POLICY_SCHED_FIFO priority: 100 }", "priority_boost"},
    {ONE_BUFFER GUARDED "duration_ms: 86400001", "duration_ms"},
    {ONE_BUFFER GUARDED "deferred_start: true", "deferred_start"},
    {GUARDED "buffers { size_kb: 1023 }", "multiple of 4"},
    {GUARDED "buffers { size_kb: 131072 } buffers { size_kb: 4 }", "131072 KiB"},
    {TRIGGERS("trigger_mode: START_TRACING"), "trigger_timeout_ms"},
    {TRIGGERS("trigger_mode: STOP_TRACING trigger_timeout_ms: 604800001"), "trigger_timeout_ms"},
    {TRIGGERS("trigger_mode: STOP_TRACING trigger_timeout_ms: 86400001") GUARDED,
     "trigger_timeout_ms"},
    {TRIGGERS("trigger_mode: STOP_TRACING" TIMEOUT) "duration_ms: 1", "duration_ms"},
    {TRIGGERS("trigger_mode: STOP_TRACING" TIMEOUT) "write_into_file: true output_path: 'x'",
     "write_into_file"},
    {TRIGGERS("trigger_mode: CLONE_SNAPSHOT" TIMEOUT) "write_into_file: true output_path: 'x'",
     "write_into_file"},
    {TRIGGERS("trigger_mode: START_TRACING use_clone_snapshot_if_available: true" TIMEOUT),
     "use_clone_snapshot_if_available"},
    {TRIGGERS("trigger_mode: STOP_TRACING triggers { name: 'a' } triggers { name: 'a' }" TIMEOUT),
     "named 'a'"},
    {TRIGGERS("trigger_mode: STOP_TRACING triggers { producer_name_regex: '(' }" TIMEOUT),
     "producer_name_regex"},
};

TW_TEST(a_bad_config_is_refused_by_name_and_leaves_no_session) {
    const struct tw_process daemon = tw_start_daemon("");
    for (size_t i = 0; i < TW_COUNT(refusals); i++)
        TW_ASSERT_CONTAINS(refusal_of(refusals[i].config), refusals[i].cause);
    ck_assert_uint_eq(count_sessions(consumer_open()), 0);
    end_scenario(daemon);
}

static const char *refusal_of_binary(struct tw_span config) {
    return text_in(link_call(consumer_open()->link, TW_RPC_ENABLE_TRACING, bytes_field(1, config)),
                   3);
}

TW_TEST(text_and_unknown_trigger_modes_are_refused) {
    const struct tw_process daemon = tw_start_daemon("");
    TW_ASSERT_CONTAINS(refusal_of_binary(tw_span_of_text(PLAIN_CONFIG)), "not a binary");
    for (uint64_t mode = 3; mode <= 5; mode += 2)
        TW_ASSERT_CONTAINS(
            refusal_of_binary(bytes_field(17, JOIN(number_field(1, mode), number_field(3, 1000)))),
            "trigger_mode");
    end_scenario(daemon);
}

TW_TEST(a_session_may_have_128_buffers) {
    const struct tw_process daemon = tw_start_daemon("");
    const char *config = "";
    for (int i = 0; i < 128; i++)
        config = tw_text("%s buffers { size_kb: 4 }", config);
    ck_assert_uint_eq(count_in(consumer_stats(consumer_with_session(config)), 1), 128);
    TW_ASSERT_CONTAINS(refusal_of(tw_text(ONE_BUFFER "%s", config)), "129 buffers");
    end_scenario(daemon);
}

TW_TEST(an_override_raises_the_guarded_size_and_cannot_lower_it) {
    const struct tw_process daemon = tw_start_daemon("");
    consumer_with_session(GUARDED "unique_session_name: 'large' buffers { size_kb: 131076 } "
                                  "guardrail_overrides { max_tracing_buffer_size_kb: 131076 }");
    struct consumer *small = consumer_with_session(
        GUARDED ONE_BUFFER "guardrail_overrides { max_tracing_buffer_size_kb: 4 }");
    ck_assert_uint_eq(count_sessions(small), 2);
    end_scenario(daemon);
}

TW_TEST_ROWS(a_guarded_name_cannot_be_used_again_soon_even_if_empty_or_exclusive, 2) {
    const struct tw_process daemon = tw_start_daemon("");
    const char *config = row ? GUARDED ONE_BUFFER "exclusive_prio: 1" : GUARDED ONE_BUFFER;
    link_call(consumer_with_session(config)->link, TW_RPC_FREE_BUFFERS, NOTHING);
    TW_ASSERT_CONTAINS(refusal_of(config), "5 minutes");
    consumer_with_session(GUARDED ONE_BUFFER "unique_session_name: 'other'");
    end_scenario(daemon);
}

TW_TEST(a_name_is_taken_until_its_session_is_freed_but_not_by_a_clone) {
    const char *config = PLAIN_CONFIG "unique_session_name: 'only'";
    const struct scene scene = scene_with(config, -1);
    TW_ASSERT_CONTAINS(refusal_of(config), "'only' already exists");
    consumer_with_clone(text_field(4, "only"), -1);
    consumer_stop(scene.consumer);
    TW_ASSERT_CONTAINS(refusal_of(config), "'only' already exists");
    link_call(scene.consumer->link, TW_RPC_FREE_BUFFERS, NOTHING);
    ck_assert_uint_eq(count_sessions(consumer_with_session(config)), 2);
    end_scenario(scene.daemon);
}

static const char *semaphore(const char *name, int n_others) {
    return tw_text(ONE_BUFFER "session_semaphores { name: '%s' max_other_session_count: %d }", name,
                   n_others);
}

TW_TEST(a_semaphore_admits_by_the_lowest_limit_among_running_sessions) {
    const struct tw_process daemon = tw_start_daemon("");
    struct consumer *strict = consumer_with_session(semaphore("s", 1));
    consumer_with_clone(number_field(1, 1), -1);
    TW_ASSERT_CONTAINS(refusal_of(semaphore("s", 0)), "semaphore 's'");
    consumer_with_session(semaphore("s", 9));
    TW_ASSERT_CONTAINS(refusal_of(semaphore("s", 9)), "semaphore 's'");
    consumer_with_session(semaphore("other", 0));
    consumer_stop(strict);
    consumer_with_session(semaphore("s", 1));
    end_scenario(daemon);
}

TW_TEST(an_exclusive_session_evicts_the_others_and_yields_only_to_a_higher_one) {
    const struct scene scene = scene_with(PLAIN_CONFIG, -1);
    struct consumer *exclusive = consumer_with_session(ONE_BUFFER "exclusive_prio: 2");
    TW_ASSERT_CONTAINS(consumer_wait_end(scene.consumer), "exclusive_prio 2");
    ASSERT_COMMANDS(scene.producer, "stop");
    ck_assert_uint_eq(count_sessions(exclusive), 1);
    TW_ASSERT_CONTAINS(refusal_of(ONE_BUFFER), "is exclusive");
    TW_ASSERT_CONTAINS(refusal_of(ONE_BUFFER "exclusive_prio: 2"), "is exclusive");
    TW_ASSERT_CONTAINS(refusal_of("buffers {} exclusive_prio: 3"), "size_kb");
    ck_assert(!consumer_has_ended(exclusive));
    consumer_with_session(ONE_BUFFER "exclusive_prio: 3");
    TW_ASSERT_CONTAINS(consumer_wait_end(exclusive), "exclusive_prio 3");
    end_scenario(scene.daemon);
}

#define BOOST(priority)                                                                            \
    ONE_BUFFER "priority_boost { policy: POLICY_SCHED_OTHER priority: " #priority " }"

TW_TEST(the_strongest_boost_holds_while_its_session_runs_or_is_refused_without_the_right) {
    const struct tw_process daemon = tw_start_daemon("");
    const int usual = getpriority(PRIO_PROCESS, 0);
    if (setpriority(PRIO_PROCESS, 0, -20) < 0) {
        TW_ASSERT_CONTAINS(refusal_of(BOOST(20)), "CAP_SYS_NICE");
    } else {
        struct consumer *strong = consumer_with_session(BOOST(20));
        struct consumer *weak = consumer_with_session(BOOST(19));
        ck_assert_int_eq(getpriority(PRIO_PROCESS, (id_t)daemon.pid), -20);
        consumer_stop(strong);
        ck_assert_int_eq(getpriority(PRIO_PROCESS, (id_t)daemon.pid), TW_MIN(usual, -19));
        consumer_stop(weak);
    }
    ck_assert_int_eq(getpriority(PRIO_PROCESS, (id_t)daemon.pid), usual);
    end_scenario(daemon);
}

TW_TEST(fields_for_android_are_accepted_and_reported_as_ignored) {
    const struct scene scene = scene_with(PLAIN_CONFIG "statsd_metadata {}", -1);
    ck_assert_str_eq(notices_of(scene.consumer), "");
    const char *notice = notices_of(consumer_with_session(
        ONE_BUFFER "notify_traceur: true allow_user_build_tracing: true incident_report_config {} "
                   "android_report_config {} statsd_logging: STATSD_LOGGING_ENABLED "
                   "statsd_metadata { triggering_alert_id: 1 } "
                   "guardrail_overrides { max_upload_per_day_bytes: 1 }"));
    ck_assert_str_eq(notice,
                     "ignored, because only Android can honour it: notify_traceur, "
                     "allow_user_build_tracing, incident_report_config, android_report_config, "
                     "statsd_logging, statsd_metadata, max_upload_per_day_bytes");
    TW_ASSERT_CONTAINS(end_scenario(scene.daemon), notice);
}
