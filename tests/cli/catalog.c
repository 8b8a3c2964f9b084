/* tracewire sessions and its actions, with a daemon and without. */
#include <pty.h>

#include "tests/cli/rig.h"

static void store(const char *name, int n_events) {
    tw_run_ok("tracewire start '%s' -b 1mb && cli_emit %d && tracewire stop '%s'", name, n_events,
              name);
}

/* Such as "3 1 ". */
static const char *list(const char *flags) {
    json_auto_t *sessions = tw_run_json(tw_text("tracewire sessions --json %s", flags));
    const char *ids = "";
    for (size_t i = 0; i < json_array_size(sessions); i++)
        ids = tw_text("%s%lld ", ids,
                      json_integer_value(json_object_get(json_array_get(sessions, i), "id")));
    return ids;
}

/* Row 1 goes on without the daemon. */
static void store_three(int row) {
    const struct tw_process daemon = tw_start_daemon("");
    store("w*", 1);
    store("web", 2);
    store("web", 3);
    if (row)
        tw_stop_daemon(daemon);
}

TW_TEST_ROWS(filters_choose_by_name_state_and_time, 2) {
    store_three(row);
    static const struct {
        const char *flags;
        const char *ids;
    } cases[] = {
        {"", "3 2 1 "},
        {"--name 'w?b'", "3 2 "},
        {"--name web -n 1", "3 "},
        {"--state Finished", "3 2 1 "},
        {"--state interrupted", ""},
        {"--since 1h", "3 2 1 "},
        {"--until 1h", ""},
        {"--since 9999-01-01", ""},
        {"--until 1960-01-01", ""},
        {"--since 2001-02-03T04:05:06Z --until $(date +%F)", "3 2 1 "},
        {"--since \"$(date -d '2 minutes' '+%F %R')\"", ""},
        {"--until $(TZ=UTC+7 date -Iseconds)", "3 2 1 "},
        {"--since $(TZ=UTC-7 date -Iseconds -d '1 hour ago')", "3 2 1 "},
    };
    for (size_t i = 0; i < TW_COUNT(cases); i++)
        ck_assert_msg(strcmp(list(cases[i].flags), cases[i].ids) == 0, "wrong for %s",
                      cases[i].flags);
}

TW_TEST_ROWS(get_and_rm_take_an_id_or_a_name, 2) {
    store_three(row);
    tw_run_ok("tracewire sessions get 2 -o two && tracewire sessions get web -o - >newest && "
              "tracewire sessions get 'w*' && mv session-1-*.pftrace literal");
    ck_assert_uint_eq(tw_count_events("literal"), 1);
    ck_assert_uint_eq(tw_count_events("two"), 2);
    ck_assert_uint_eq(tw_count_events("newest"), 3);
    TW_ASSERT_SAYS("tracewire sessions get 2 --trace 3 -o two", 1, "trace");
    TW_ASSERT_SAYS("tracewire sessions show 99", 1, "99");
    ck_assert_uint_eq(tw_count_events("two"), 2);
    TW_ASSERT_SAYS("tracewire sessions rm web absent web 1", 1, "no session 'absent'");
    ck_assert_str_eq(list(""), "2 ");
}

TW_TEST(show_describes_the_stored_file_and_a_damaged_one_is_not_written) {
    store_three(1);
    json_auto_t *session = tw_run_json("tracewire sessions show 2 --json");
    const char *kind, *path, *sha256, *source, *config;
    int producers;
    ck_assert_int_eq(json_unpack(session, "{s[{ss ss ss}!] s[{ss}!] s{si} ss}", "stored_traces",
                                 "kind", &kind, "path", &path, "sha256", &sha256, "instances",
                                 "data_source", &source, "stats", "producers_joined", &producers,
                                 "config", &config),
                     0);
    ck_assert_str_eq(tw_text("%s %s %d", kind, source, producers), "final track_event 1");
    TW_ASSERT_CONTAINS(config, "size_kb: 1024");
    TW_ASSERT_CONTAINS(tw_run_ok("sha256sum '%s'", path), sha256);
    tw_run_ok("chmod u+w '%s' && printf '\\377' | dd of='%s' conv=notrunc", path, path);
    TW_ASSERT_SAYS("tracewire sessions get 2 -o trace", 1, "checksum");
    ck_assert_int_ne(access("trace", F_OK), 0);
}

TW_TEST(a_live_session_is_not_removed) {
    const struct tw_process daemon = tw_start_daemon("");
    tw_run_ok("tracewire start live");
    TW_ASSERT_SAYS("tracewire sessions rm live", 1, "stop");
    ck_assert_str_eq(list("--state recording"), "1 ");
    tw_stop_daemon(daemon);
}

TW_TEST(a_private_recording_is_shown_and_its_name_stays_text) {
    tw_write_file("config", TW_TRACK_EVENT_CONFIG "unique_session_name: 'a\\033[2J'");
    tw_run_ok("tracewire record -c config -o trace -- cli_emit 5");
    const char *shown = tw_run_ok("tracewire sessions show 1");
    TW_ASSERT_CONTAINS(shown, "Name:    a\\x1b[2J\n");
    TW_ASSERT_CONTAINS(shown, "Service: private\n");
    TW_ASSERT_CONTAINS(shown, "track_event");
    ck_assert_ptr_null(strchr(shown, '\033'));
    tw_run_ok("tracewire sessions rm 1");
    ck_assert_str_eq(list(""), "");
}

TW_TEST(only_a_terminal_gets_a_limit) {
    const struct tw_process daemon = tw_start_daemon("");
    tw_run_ok("for i in $(seq 21); do tracewire start s -b 64kb && tracewire stop s || exit; done");
    int terminal, line;
    ck_assert_int_eq(openpty(&terminal, &line, NULL, NULL, NULL), 0);
    TW_ASSERT_SAYS(tw_text("tracewire sessions >%s", ttyname(line)), 0, "--all");
    ck_assert_str_eq(tw_run_ok("tracewire sessions --all 2>&1 >%s", ttyname(line)), "");
    ck_assert_str_eq(tw_run_ok("tracewire sessions | wc -l"), "22\n");
    tw_stop_daemon(daemon);
}

TW_TEST(a_bad_argument_gets_cause_and_remedy) {
    static const char *const cases[][2] = {
        {"sessions --state done", "finished, failed or interrupted"},
        {"sessions --since yesterday", "such as 90m"},
        {"sessions --since 90", "such as 90m"},
        {"sessions --until 2023-02-29", "is no time"},
        {"sessions --until '2024-02-29 25:00'", "is no time"},
        {"sessions --since 1h --until 2h", "swap them"},
        {"sessions shw 1", "did you mean 'show'?"},
        {"sessions get", "name a session"},
        {"sessions get 1 --trace x", "whole number"},
        {"sessions rm", "name a session"},
        {"start", "give the session a name"},
        {"start a config.txtpb", "after -c"},
        {"start a --before 1s", "add --snapshot-on"},
        {"start a --compress gzip", "zstd or deflate"},
        {"start a --rotate-every 5", "--rotate-every: "},
        {"stop a -o ''", "is empty"},
    };
    for (size_t i = 0; i < TW_COUNT(cases); i++)
        TW_ASSERT_SAYS(tw_text("tracewire %s", cases[i][0]), 2, cases[i][1]);
}
