/* What an agent decides by itself: whether a job selects it, and what its policy leaves of one. */
#include "common/config/config.h"
#include "consumer/fleet/agent/policy.h"
#include "consumer/fleet/selector.h"
#include "tests/support/test.h"

static const char *const only_track_events[] = {"track_*"};
static const struct tw_policy strict = {
    .sources = only_track_events, .n_sources = 1, .max_buffer_kib = 1024, .max_duration_ms = 5000};

/* The config that is left, or the refusal. */
static const char *apply(const struct tw_policy *policy, const char *config, int expected) {
    TW_AUTO_BYTES struct tw_bytes binary = {0}, text = {0};
    TW_AUTO(tw_permit_deinit) struct tw_permit permit = {0};
    struct tw_error error;
    if (config[0])
        ck_assert_int_eq(tw_config_load_text(tw_span_of_text(config), "job", &binary, NULL, &error),
                         0);
    ck_assert_int_eq(tw_policy_apply(policy, tw_bytes_span(&binary), 60000, &permit, &error),
                     expected);
    if (expected < 0)
        return tw_text("%s", error.text);
    ck_assert_int_eq(tw_config_print(tw_bytes_span(&permit.config), &text, &error), 0);
    return tw_text("%s", (const char *)text.data);
}

TW_TEST(the_policy_cuts_sources_buffers_and_duration) {
    const char *left = apply(&strict,
                             "buffers { size_kb: 3072 } buffers { size_kb: 1024 }"
                             "data_sources { config { name: 'linux.ftrace' } }"
                             "data_sources { config { name: 'track_event' } }"
                             "duration_ms: 999999 tracewire { max_backlog_kb: 999999 }",
                             0);
    TW_ASSERT_CONTAINS(left, "size_kb: 764\n");
    TW_ASSERT_CONTAINS(left, "size_kb: 256\n");
    TW_ASSERT_CONTAINS(left, "duration_ms: 5000\n");
    TW_ASSERT_CONTAINS(left, "track_event");
    ck_assert_ptr_null(strstr(left, "ftrace"));
    ck_assert_ptr_null(strstr(left, "999999"));
}

TW_TEST(the_policy_covers_the_daemons_defaults) {
    TW_ASSERT_CONTAINS(apply(&strict, "", 0), "size_kb: 1024\n");
    const struct tw_policy kernel = {.sources = (const char *[]){"linux.*"}, .n_sources = 1};
    TW_ASSERT_CONTAINS(apply(&kernel, "", -EPERM), "'track_event'");
    TW_ASSERT_CONTAINS(apply(&strict, "data_sources { config { name: 'linux.ftrace' } }", -EPERM),
                       "'linux.ftrace'");
}

TW_TEST(a_job_has_no_way_round_the_limits) {
    TW_ASSERT_CONTAINS(apply(&strict, "producers { producer_name: 'p' shm_size_kb: 32768 }", 0),
                       "shm_size_kb: 1024\n");
    TW_ASSERT_CONTAINS(apply(&strict, "trigger_config { trigger_timeout_ms: 999999 }", -EINVAL),
                       "cannot have trigger_config");
    const struct tw_policy one_page = {.max_buffer_kib = 4};
    TW_ASSERT_CONTAINS(apply(&one_page, "buffers { size_kb: 4 } buffers { size_kb: 4 }", -EPERM),
                       "more buffers than fit");
}

TW_TEST(a_job_names_no_path_and_raises_no_priority) {
    static const char *const fields[][2] = {
        {"ftrace_config { instance_name: 'theirs' }", "ftrace_config.instance_name"},
        {"sampler_config { debug_folder: '/root' }", "sampler_config.debug_folder"},
        {"priority_boost { priority: 9 }", "priority_boost"},
    };
    const struct tw_policy open = {0};
    for (size_t i = 0; i < TW_COUNT(fields); i++) {
        const char *config = tw_text("data_sources { config { name: 'x' %s } }", fields[i][0]);
        TW_ASSERT_CONTAINS(apply(&open, config, -EPERM), fields[i][1]);
    }
    /* A source with an empty inode_file_config, which the text parser would leave out. */
    TW_AUTO(tw_permit_deinit) struct tw_permit permit = {0};
    const struct tw_span inodes = tw_span_of("\x12\x05\x0a\x03\xb2\x06\x00", 7);
    ck_assert_int_eq(tw_policy_apply(&open, inodes, 1000, &permit, NULL), -EPERM);

    const char *left =
        apply(&open,
              "priority_boost { policy: POLICY_SCHED_FIFO priority: 99 } data_sources { config { "
              "name: 'linux.ftrace' ftrace_config { ftrace_events: 'sched/sched_switch' } } }",
              0);
    TW_ASSERT_CONTAINS(left, "sched_switch");
    ck_assert_ptr_null(strstr(left, "priority"));
}

static tracewire_FleetLabel label(const char *text) {
    tracewire_FleetLabel parsed;
    ck_assert_int_eq(tw_label_parse(text, &parsed, NULL), 0);
    return parsed;
}

TW_TEST(a_selector_wants_one_value_of_each_key) {
    tracewire_FleetLabel wanted[] = {label("role=web"), label("role=db"), label("zone=a")};
    const tracewire_FleetSelector selector = {.labels = wanted, .labels_count = 3};
    const tracewire_FleetLabel near[] = {label("role=db"), label("zone = a")},
                               far[] = {label("role=db"), label("zone=b")};
    ck_assert(tw_selector_matches(&selector, "h", near, 2));
    ck_assert(!tw_selector_matches(&selector, "h", near, 1));
    ck_assert(!tw_selector_matches(&selector, "h", far, 2));
    ck_assert_int_eq(tw_label_parse("role=web,zone=a", wanted, NULL), -EINVAL);
}

TW_TEST(a_percentage_draws_about_that_many) {
    const tracewire_FleetSelector selector = {.percent = 10};
    unsigned n_drawn = 0;
    for (unsigned i = 0; i < 2000; i++)
        n_drawn += tw_selector_draws(&selector, "job", tw_text("web-%u", i));
    ck_assert_uint_gt(n_drawn, 150);
    ck_assert_uint_lt(n_drawn, 250);
}
