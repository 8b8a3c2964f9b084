/* What a producer or a consumer can send past a limit, to a daemon that runs under the caps.
 * tests/service/bad_clients.c has frames and unread replies, and tests/daemon/limits.c crowds. */
#include "tests/limits/bound.h"
#include "tests/service/rig/scenario.h"

static struct tw_process start_capped_daemon(void) {
    const struct tw_process daemon = tw_spawn(TW_CAPS "exec tracewired");
    TW_WAIT_UNTIL(tw_run("tracewire status").status == 0);
    return daemon;
}

static const char *name_of(int n_bytes) {
    return tw_text("%0*d", n_bytes, 0);
}

TW_TEST(a_producer_has_1024_data_sources) {
    tw_assert_stated((struct tw_stated){"Data sources of one producer", "1,024"});
    const struct tw_process daemon = start_capped_daemon();
    struct producer *producer = producer_open("many", NOTHING, -1);
    for (int i = 0; i < 1024; i++)
        ck_assert_str_eq(producer_register(producer, tw_text("%d", i), NOTHING), "");
    TW_ASSERT_CONTAINS(producer_register(producer, "more", NOTHING), "1024 data sources");
    ck_assert_str_eq(producer_register(producer_open("other", NOTHING, -1), "more", NOTHING), "");
    end_scenario(daemon);
}

TW_TEST(a_producer_has_4_mib_of_descriptors) {
    tw_assert_stated((struct tw_stated){"Data sources of one producer", "4 MiB"});
    const struct tw_process daemon = start_capped_daemon();
    struct producer *producer = producer_open("wordy", NOTHING, -1);
    /* With the name, and the tags and lengths of both fields, each has 64 KiB. */
    const struct tw_span padding = text_field(100, name_of(65536 - 8));
    for (int i = 0; i < 64; i++)
        ck_assert_str_eq(producer_register(producer, "a", padding), "");
    TW_ASSERT_CONTAINS(producer_register(producer, "a", NOTHING), "4 MiB of descriptors");
    end_scenario(daemon);
}

TW_TEST(a_long_name_is_refused_for_a_data_source_and_cut_for_a_producer) {
    tw_assert_stated((struct tw_stated){"Name of a data source; of a producer", "1,024 bytes"});
    const struct tw_process daemon = start_capped_daemon();
    struct producer *producer = producer_open(name_of(100000), NOTHING, -1);
    ck_assert_str_eq(producer_register(producer, name_of(1024), NOTHING), "");
    TW_ASSERT_CONTAINS(producer_register(producer, name_of(1025), NOTHING), "1 to 1024 bytes");
    ck_assert_uint_eq(bytes_in(bytes_in(consumer_state(consumer_open()), 1), 2).size, 1024);
    end_scenario(daemon);
}

static const char *repeated(const char *text, int count) {
    return tw_run_ok("yes \"%s\" | head -n %d", text, count);
}

/* Each entry of a config meets each registration of its name, so these would be a million. */
TW_TEST(a_producer_has_2048_instances_in_a_session) {
    tw_assert_stated((struct tw_stated){"Instances of one producer", "2,048"});
    const struct tw_process daemon = start_capped_daemon();
    struct producer *producer = producer_open("echo", NOTHING, -1);
    for (int i = 0; i < 1024; i++)
        ck_assert_str_eq(producer_register(producer, SOURCE, NO_FLUSH), "");
    consumer_with_session(tw_text(ONE_BUFFER "%s", repeated(WANT_SOURCE, 1024)));
    size_t n_started = 0;
    for (const char *at = producer_drain(producer); (at = strstr(at, "start")); at++)
        n_started++;
    ck_assert_uint_eq(n_started, 2048);
    end_scenario(daemon);
}

static const struct {
    const char *pattern, *name;
    bool matches;
} names[] = {
    {"^db$|^app$", "app", true}, {"^db$|^app$", "apps", false}, {"a|ap|app", "app", true},
    {"pp", "app", false},        {"a(.*)?", "app", true},       {"(\\\\w+-)*db", "a-b-db", true},
    {"a\\\\$", "a$", true},      {".*\\\\bdb", "a-db", true},   {".*\\\\bdb", "adb", false},
};

TW_TEST(patterns_within_the_limits_match_whole_names) {
    const struct tw_process daemon = start_capped_daemon();
    for (size_t i = 0; i < TW_COUNT(names); i++) {
        struct producer *producer = producer_with_source(names[i].name, NO_FLUSH);
        consumer_with_session(tw_text(ONE_BUFFER "data_sources { config { name: '" SOURCE "' } "
                                                 "producer_name_regex_filter: '%s' }",
                                      names[i].pattern));
        ASSERT_COMMANDS(producer, names[i].matches ? "memory setup start" : "");
        link_close_all();
        TW_WAIT_UNTIL(count_sessions(consumer_open()) == 0);
    }
    end_scenario(daemon);
}
