/* The record of sessions, as SQLite, ListSessions and DescribeSession show it. */
#include <signal.h>

#include "tests/catalog/rig.h"

TW_TEST(a_session_is_catalogued_from_its_start_to_its_totals) {
    const char *config = PLAIN_CONFIG "unique_session_name: \"it's; --\" trace_uuid_msb: 1 "
                                      "trace_uuid_lsb: -1";
    const struct scene scene = scene_with(config, -1);
    const struct tw_span packet = packet_of("a", 1000);
    writer_put(scene.writer, packet);
    ck_assert_str_eq(LISTED_STATES(), "recording");
    ck_assert_uint_eq(number_in(bytes_in(describe(1), 2), 11), packet.size + 4);
    consumer_stop(scene.consumer);
    const struct tw_span described = describe(1);
    ck_assert(tw_span_equal(bytes_in(described, 3), config_of(config)));
    ck_assert_uint_eq(number_in(bytes_in(bytes_in(described, 4), 1), 1), packet.size + 4);
    ck_assert_str_eq(text_in(nth_in(described, 5, 0).bytes, 3), "configured");
    ck_assert_str_eq(text_in(bytes_in(described, 5), 3), "finished");
    TW_ASSERT_CONTAINS(text_in(describe(2), 1), "there is no session 2");
    scene_end(scene);
    ck_assert_str_eq(
        ask("SELECT id, name, state, uuid, owner_uid, length(config), producers, bytes_written,"
            " created_ns <= started_ns AND started_ns < ended_ns FROM session"),
        tw_text("1|it's; --|finished|00000000-0000-0001-ffff-ffffffffffff|%d|%zu|1|%zu|1",
                geteuid(), config_of(config).size, packet.size + 4));
    ck_assert_str_eq(ask("PRAGMA journal_mode; PRAGMA user_version"), "wal 4");
}

TW_TEST(producers_and_triggers_are_catalogued) {
    const struct tw_process daemon = start_daemon("");
    struct producer *first = producer_with_source("first", NO_FLUSH);
    struct consumer *consumer = consumer_with_session(
        PLAIN_CONFIG "trigger_config { trigger_mode: STOP_TRACING trigger_timeout_ms: " NEVER_MS
                     " triggers { name: 'slow' } }");
    struct producer *second = producer_with_source("second", NO_FLUSH);
    producer_next(second, START);
    link_close(second->link);
    TW_WAIT_UNTIL(number_in(bytes_in(describe(1), 6), 6) != 0);
    const struct tw_span instance = nth_in(describe(1), 6, 0).bytes;
    ck_assert_str_eq(text_in(instance, 1), "first");
    ck_assert_str_eq(text_in(instance, 4), SOURCE);
    ck_assert_uint_eq(count_in(instance, 6), 0);
    producer_trigger(first, "slow");
    consumer_wait_end(consumer);
    end_scenario(daemon);
    ck_assert_str_eq(ask("SELECT name, pid, ended_ns >= started_ns FROM producer"),
                     tw_text("first|%d|1 second|%d|1", getpid(), getpid()));
    ck_assert_str_eq(ask("SELECT name, detail LIKE '%%first%%' FROM event WHERE kind = 'trigger'"),
                     "slow|1");
}

TW_TEST(flushes_and_losses_can_be_queried) {
    const struct scene scene = scene_with("buffers { size_kb: 16 }" WANT_SOURCE, -1);
    struct producer *slow = producer_with_source("slow", NOTHING);
    producer_next(slow, START);
    const uint64_t answered = consumer_send_flush(scene.consumer, 0);
    producer_ack_flush(slow);
    link_wait(scene.consumer->link, answered);
    link_wait(scene.consumer->link, consumer_send_flush(scene.consumer, SHORT_MS));
    for (int i = 0; i < 20; i++)
        writer_put(scene.writer, packet_of("a", 3000));
    link_close(slow->link);
    consumer_stop(scene.consumer);
    const uint64_t overwritten = number_in(bytes_in(consumer_stats(scene.consumer), 1), 3);
    scene_end(scene);
    ck_assert_str_eq(ask("SELECT detail FROM event WHERE kind = 'flush' AND number <= 2"),
                     "ok timed out: 1 of 1 producers did not answer");
    ck_assert_str_eq(ask("SELECT cause, amount, unit, buffer FROM loss"),
                     tw_text("overwritten|%d|chunks|0", (int)overwritten));
}

TW_TEST(a_killed_daemons_session_shows_as_interrupted_with_or_without_a_daemon) {
    const struct scene scene = scene_with(PLAIN_CONFIG, -1);
    ck_assert_str_eq(LISTED_STATES(), "recording");
    enter_private();
    ck_assert_str_eq(LISTED_IDS(text_field(3, "recording")), "1");
    TW_ASSERT_CONTAINS(remove_session(1), "still live; stop it first");
    tw_signal_and_wait(scene.daemon, SIGKILL);
    ck_assert_str_eq(LISTED_IDS(text_field(3, "recording")), "");
    ck_assert_str_eq(LISTED_IDS(text_field(3, "interrupted")), "1");
    leave_private();
    const struct tw_process daemon = tw_start_daemon("");
    TW_WAIT_UNTIL(strcmp(LISTED_STATES(), "interrupted") == 0);
    tw_stop_daemon(daemon);
    ck_assert_str_eq(ask("SELECT state, ended_ns >= started_ns FROM session"), "interrupted|1");
}

/* Session i is named job-i, or "tenth"; three share each time; every thousandth has failed. */
static void add_sessions(int count) {
    ask("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %d)"
        " INSERT INTO session (id, key, service, service_run, service_session_id, uuid, name,"
        " owner_uid, config, state, created_ns, ended_ns, producers, bytes_written, dropped_events,"
        " lost_chunks) SELECT i, 7 * i, 'daemon', 5, i, '', iif(i %% 10, 'job-' || i, 'tenth'),"
        " iif(i = 17, %d, %d), x'', iif(i %% 1000, 'finished', 'failed'), i / 3, i, 0, 0, 0, 0"
        " FROM n",
        count, OTHER_UID, geteuid());
}

TW_TEST(a_long_list_comes_whole_newest_first_and_filtered) {
    const struct tw_process daemon = start_daemon("--keep-for unlimited");
    add_sessions(5000);
    const struct tw_span two = number_field(1, 2);
    ck_assert_str_eq(LISTED_IDS(NOTHING), ask("SELECT id FROM session ORDER BY id DESC"));
    ck_assert_uint_eq(count_in(call(TW_RPC_LIST_SESSIONS, number_field(1, 1024)), 1), 1024);
    ck_assert_str_eq(LISTED_IDS(JOIN(two, text_field(2, "tenth"))), "5000 4990");
    ck_assert_str_eq(LISTED_IDS(JOIN(two, text_field(2, "job-*"))), "4999 4998");
    ck_assert_str_eq(LISTED_IDS(text_field(2, "job-499[12]")), "4992 4991");
    ck_assert_str_eq(LISTED_IDS(text_field(2, "*-?999")), "4999 3999 2999 1999");
    ck_assert_str_eq(LISTED_IDS(text_field(2, "' OR 1 --")), "");
    ck_assert_str_eq(LISTED_IDS(text_field(3, "failed")), "5000 4000 3000 2000 1000");
    ck_assert_str_eq(LISTED_IDS(JOIN(number_field(4, 10), number_field(5, 11))),
                     "35 34 33 32 31 30");
    ck_assert_str_eq(
        LISTED_IDS(JOIN(text_field(2, "te*"), text_field(3, "failed"), number_field(5, 700))),
        "2000 1000");
    ck_assert_str_eq(LISTED_IDS(number_field(6, 70)), "10");
    end_scenario(daemon);
}

TW_TEST(others_reach_only_their_own_sessions) {
    const struct tw_process daemon = start_daemon("--keep-for unlimited");
    add_sessions(20);
    link_next_as(OTHER_UID);
    ck_assert_str_eq(LISTED_IDS(NOTHING), "17");
    link_next_as(OTHER_UID);
    TW_ASSERT_CONTAINS(text_in(describe(1), 1), "there is no session 1");
    link_next_as(OTHER_UID);
    TW_ASSERT_CONTAINS(read_stored(1, 0).error, "there is no session 1");
    link_next_as(OTHER_UID);
    TW_ASSERT_CONTAINS(remove_session(1), "there is no session 1");
    link_next_as(OTHER_UID);
    ck_assert_str_eq(remove_session(17), "");
    ck_assert_str_eq(ask("SELECT count(*), (SELECT sessions FROM usage) FROM session"), "19|19");
    end_scenario(daemon);
}

TW_TEST(asking_a_private_service_creates_nothing) {
    enter_private();
    ck_assert_str_eq(LISTED_IDS(NOTHING), "");
    TW_ASSERT_CONTAINS(remove_session(1), "there is no session 1");
    leave_private();
    ck_assert_int_ne(access("state", F_OK), 0);
    enter_private();
    record_session("kept");
    leave_private();
    const char *before = state_files();
    enter_private();
    ck_assert_str_eq(text_in(bytes_in(describe(1), 2), 6), "private");
    TW_ASSERT_CONTAINS(read_stored(1, 0).error, "has no stored trace");
    leave_private();
    ck_assert_str_eq(state_files(), before);
}

TW_TEST_ROWS(a_catalog_of_each_released_version_is_read_as_it_is_and_then_upgraded, 3) {
    tw_run_ok("mkdir state && sqlite3 state/catalog.db <'" FIXTURES "/version-%d.sql'", row + 1);
    const char *before = state_files();
    enter_private();
    ck_assert_str_eq(listed(NOTHING, 2), "killed nightly");
    leave_private();
    ck_assert_str_eq(state_files(), before);

    ask("UPDATE session SET owner_uid = %d", geteuid());
    enter_private();
    ck_assert_str_eq(LISTED_STATES(), "interrupted finished");
    ck_assert_uint_gt(bytes_in(describe(1), 3).size, 0);
    ck_assert_uint_eq(count_in(describe(1), 7), row > 0);
    ck_assert_uint_eq(call(TW_RPC_LIST_AUDIT, NOTHING).size, 0);
    leave_private();

    const struct tw_process daemon = start_daemon("--keep-for unlimited");
    record_session("new");
    end_scenario(daemon);
    ck_assert_str_eq(ask("SELECT id, name, state FROM session ORDER BY id"),
                     "1|nightly|finished 2|killed|interrupted 3|new|finished");
    ck_assert_str_eq(ask("PRAGMA user_version; PRAGMA integrity_check; SELECT sessions FROM usage"),
                     "4 ok 3");
    ck_assert_str_eq(
        ask("SELECT count(*), (SELECT count(*) FROM audit) FROM session WHERE owner_name = ''"),
        "3|0");
}
