/* The limits on age, count and bytes. */
#include <signal.h>

#include "tests/catalog/rig.h"

#define NAMES() listed(NOTHING, 2)

TW_TEST(the_count_spares_live_sessions_and_the_newest) {
    const struct tw_process daemon = start_daemon("--keep-sessions 2");
    consumer_with_session(ONE_BUFFER "unique_session_name: 'live'");
    for (int i = 1; i <= 4; i++)
        record_session(tw_text("s%d", i));
    ck_assert_str_eq(NAMES(), "s4 s3 live");
    ck_assert_str_eq(ask("SELECT DISTINCT session_id FROM event"), "1 4 5");
    end_scenario(daemon);
}

/* Of the loop, without which no worker runs. A sanitizer's own thread does wake. */
static const char *wake_ups(struct tw_process daemon) {
    return tw_run_ok("grep -h ^voluntary /proc/%d/status", daemon.pid);
}

TW_TEST(a_session_ages_out_unprompted_and_then_the_daemon_sleeps) {
    const char *old = plant_trace(1, 1, "final", 0, 3600);
    const struct tw_process daemon = start_daemon("--keep-for 200ms");
    consumer_with_session(ONE_BUFFER "unique_session_name: 'live'");
    record_session("brief");
    TW_WAIT_UNTIL(strcmp(ask("SELECT name, (SELECT seq FROM sqlite_sequence WHERE name = 'session')"
                             " FROM session"),
                         "live|3") == 0);
    TW_WAIT_UNTIL(access(old, F_OK) < 0);
    const char *before;
    TW_WAIT_UNTIL((before = wake_ups(daemon), usleep(500000), !strcmp(wake_ups(daemon), before)));
    end_scenario(daemon);
}

TW_TEST(bytes_go_oldest_first_but_never_a_live_sessions_newest) {
    const struct tw_process daemon = start_daemon("--keep-bytes 25kb");
    consumer_with_session(ONE_BUFFER);
    ck_assert_str_eq(LISTED_STATES(), "recording");
    const uint64_t live = strtoull(ask("SELECT key FROM session"), NULL, 10);
    plant_trace(live, 1, "part", 10000, 60);
    plant_trace(live, 1, "snapshot", 10000, 50);
    plant_trace(live, 2, "part", 10000, 40);
    plant_trace(1, 1, "final", 10000, 30);
    plant_trace(2, 1, "final", 30000, 20);
    tw_run_ok("rm state/catalog.db*"); /* which has the daemon list the folder anew */
    TW_WAIT_UNTIL(strcmp(listed(NOTHING, 17), "2 0 1") == 0);
    ck_assert_str_eq(ask("SELECT kind, number, bytes / 10000 FROM trace ORDER BY created_ns"),
                     "part|2|1 final|1|3");
    ck_assert_str_eq(tw_run_ok("ls state/traces | wc -l"), "2\n");
    TW_ASSERT_CONTAINS(read_stored(2, 0).error, "--keep-bytes");
    end_scenario(daemon);
}

static void record_privately_much_later(void) {
    ask("UPDATE session SET ended_ns = 1 WHERE ended_ns");
    enter_private();
    record_session("later");
    leave_private();
}

TW_TEST(a_private_service_goes_by_the_daemons_limits_or_else_the_defaults) {
    enter_private();
    record_session("first");
    leave_private();
    record_privately_much_later();
    ck_assert_str_eq(ask("SELECT id FROM session"), "2");
    tw_stop_daemon(start_daemon("--keep-for unlimited --keep-sessions 2"));
    record_privately_much_later();
    ck_assert_str_eq(ask("SELECT id FROM session ORDER BY id"), "2 3");
    record_privately_much_later();
    ck_assert_str_eq(ask("SELECT id FROM session ORDER BY id"), "3 4");
}

TW_TEST(a_private_service_that_rebuilds_the_catalog_removes_nothing) {
    plant_trace(1, 1, "final", 0, 400 * 24 * 3600);
    enter_private();
    record_session("new");
    leave_private();
    ck_assert_str_eq(ask("SELECT kind FROM trace"), "final");
}

TW_TEST(a_session_that_waits_for_its_daemon_is_not_removed) {
    const struct tw_process daemon = start_daemon("--keep-for 1ms");
    struct consumer *consumer = consumer_with_session(ONE_BUFFER);
    link_call(consumer->link, TW_RPC_DETACH, text_field(1, "key"));
    ck_assert_uint_eq(number_in(bytes_in(describe(1), 2), 18), 1);
    tw_signal_and_wait(daemon, SIGKILL);
    const char *unfinished = plant_trace(1, 1, "open", 0, 60);
    enter_private();
    record_session("other");
    TW_ASSERT_CONTAINS(remove_session(1), "waits for the daemon to be started");
    leave_private();
    ck_assert_str_eq(ask("SELECT state FROM session WHERE id = 1"), "recording");
    ck_assert_int_eq(access(unfinished, F_OK), 0);
}

static const struct {
    const char *flag, *complaint;
} bad_flags[] = {
    {"--keep-for 30", "--keep-for: '30' is not a duration"},
    {"--keep-bytes 1tons", "--keep-bytes: '1tons' is not a size"},
    {"--keep-sessions -1", "--keep-sessions: '-1' is not a count"},
    {"--keep-bytes 0", "for no limit, write 'unlimited'"},
    {"--keep-for 0d", "for no limit, write 'unlimited'"},
};

TW_TEST_ROWS(a_bad_limit_is_explained, TW_COUNT(bad_flags)) {
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_run("tracewired %s", bad_flags[row].flag), 2).err,
                       bad_flags[row].complaint);
}

/* The complaint, which is empty on success. */
static const char *set_pin(uint64_t id, uint64_t trace_id, bool is_pinned) {
    return text_in(call(TW_RPC_PIN_TRACE, JOIN(number_field(1, id), number_field(2, trace_id),
                                               number_field(6, is_pinned))),
                   1);
}

TW_TEST(a_pinned_session_outlasts_the_count_the_age_and_the_daemon) {
    struct tw_process daemon = start_daemon("--keep-sessions 1");
    record_session("pinned");
    ck_assert_str_eq(set_pin(1, 0, true), "");
    ck_assert_str_eq(set_pin(1, 0, true), "");
    record_session("second");
    record_session("third");
    ck_assert_str_eq(NAMES(), "third pinned");
    tw_stop_daemon(daemon);

    daemon = start_daemon("--keep-for 1ms");
    TW_WAIT_UNTIL(strcmp(NAMES(), "pinned") == 0);
    ck_assert_str_eq(set_pin(1, 0, false), "");
    ck_assert_str_eq(NAMES(), "");
    TW_ASSERT_CONTAINS(set_pin(1, 0, true), "there is no session 1");
    end_scenario(daemon);
}

#define TRACES() ask("SELECT id FROM trace ORDER BY id")

TW_TEST(pinned_traces_outlast_the_limit_on_bytes_up_to_a_margin) {
    for (unsigned i = 1; i <= 4; i++)
        plant_trace(1, i, "snapshot", 10000, 60 - i);
    struct tw_process daemon = start_daemon("");
    TW_WAIT_UNTIL(strcmp(TRACES(), "1 2 3 4") == 0);
    ck_assert_str_eq(set_pin(1, 1, true), "");
    ck_assert_str_eq(set_pin(1, 3, true), "");
    TW_ASSERT_CONTAINS(set_pin(1, 9, true), "has no stored trace 9");
    for (size_t i = 0; i < 4; i++)
        ck_assert_uint_eq(number_in(nth_in(describe(1), 7, i).bytes, 8), i % 2 == 0);
    tw_stop_daemon(daemon);

    daemon = start_daemon("--keep-bytes 1kb");
    TW_WAIT_UNTIL(strcmp(TRACES(), "1 3 4") == 0);
    ck_assert_str_eq(set_pin(1, 1, false), "");
    ck_assert_str_eq(TRACES(), "3 4");

    ask("UPDATE usage SET bytes = bytes + (4 << 30)");
    record_session("any write");
    TW_WAIT_UNTIL(strcmp(TRACES(), "4") == 0);
    ck_assert_str_eq(ask("SELECT count(*) FROM pin"), "0");
    end_scenario(daemon);
}
