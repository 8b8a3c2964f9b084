/* The record of sessions, as SQLite and ListSessions show it. */
#include <signal.h>
#include <sqlite3.h>

#include "tests/service/rig/consumer.h"

/* The first column of the last row. */
static const char *ask(const char *sql) {
    sqlite3 *db;
    sqlite3_stmt *statement;
    const char *answer = "";
    ck_assert_int_eq(sqlite3_open("state/catalog.db", &db), SQLITE_OK);
    sqlite3_busy_timeout(db, TW_TEST_PATIENCE_MS);
    ck_assert_msg(sqlite3_prepare_v2(db, sql, -1, &statement, NULL) == SQLITE_OK, "%s",
                  sqlite3_errmsg(db));
    while (sqlite3_step(statement) == SQLITE_ROW)
        answer = tw_text("%s", sqlite3_column_text(statement, 0));
    ck_assert_int_eq(sqlite3_finalize(statement), SQLITE_OK);
    sqlite3_close(db);
    return answer;
}

static struct tw_span list(uint32_t limit) {
    return link_call(consumer_open()->link, TW_RPC_LIST_SESSIONS, number_field(1, limit));
}

static const char *newest_state(void) {
    return text_in(nth_in(list(1), 1, 0).bytes, 3);
}

TW_TEST(a_session_is_catalogued_from_its_start_to_its_totals) {
    const char *config = PLAIN_CONFIG "unique_session_name: \"it's; --\" trace_uuid_msb: 1 "
                                      "trace_uuid_lsb: -1";
    const struct scene scene = scene_with(config, -1);
    ck_assert_str_eq(newest_state(), "recording");
    const struct tw_span packet = packet_of("a", 1000);
    writer_put(scene.writer, packet);
    consumer_stop(scene.consumer);
    scene_end(scene);
    ck_assert_str_eq(
        ask("SELECT printf('%d|%s|%s|%s|%d|%d|%d|%d|%d', id, name, state, uuid, owner_uid,"
            " length(config), producers, bytes_written,"
            " created_ns <= started_ns AND started_ns < ended_ns) FROM session"),
        tw_text("1|it's; --|finished|00000000-0000-0001-ffff-ffffffffffff|%d|%zu|1|%zu|1",
                geteuid(), config_of(config).size, packet.size + 4));
    ck_assert_str_eq(ask("PRAGMA journal_mode"), "wal");
    ck_assert_str_eq(ask("PRAGMA user_version"), "1");
}

TW_TEST(a_killed_daemons_session_shows_as_interrupted) {
    const struct scene scene = scene_with(PLAIN_CONFIG, -1);
    ck_assert_str_eq(newest_state(), "recording");
    tw_signal_and_wait(scene.daemon, SIGKILL);
    const struct tw_process daemon = tw_start_daemon("");
    ck_assert_str_eq(newest_state(), "interrupted");
    tw_stop_daemon(daemon);
    ck_assert_str_eq(ask("SELECT state FROM session"), "interrupted");
}

TW_TEST(a_long_list_comes_whole_newest_first_and_only_to_its_owner) {
    const struct scene scene = scene_with(PLAIN_CONFIG, -1);
    list(1);
    ask("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 4999)"
        " INSERT INTO session SELECT NULL, service, 5, i, uuid, name, owner_uid, config,"
        " 'finished', NULL, 1, 2, 3, 0, 0, 0, 0 FROM n, session");
    const struct tw_span all = list(0);
    ck_assert_uint_eq(count_in(all, 1), 5000);
    ck_assert_uint_eq(number_in(nth_in(all, 1, 0).bytes, 1), 5000);
    ck_assert_uint_eq(number_in(nth_in(all, 1, 4999).bytes, 1), 1);
    ck_assert_uint_eq(count_in(list(3), 1), 3);
    if (geteuid() == 0) {
        link_next_as(65534);
        ck_assert_uint_eq(count_in(list(0), 1), 0);
    } else {
        tw_test_skip_part("root, to list as another user");
    }
    scene_end(scene);
}

static const struct {
    const char *damage, *complaint;
} unusable[] = {
    {"touch state", "set TRACEWIRE_STATE_DIR to a folder that you can write"},
    {"mkdir state && yes | head -c 8192 >state/catalog.db", "not a database; move the file away"},
    {"mkdir state && sqlite3 state/catalog.db 'PRAGMA user_version = 99'", "a newer version"},
};

TW_TEST_ROWS(an_unusable_catalog_is_explained_left_alone_and_stops_no_recording,
             TW_COUNT(unusable)) {
    const char *before = tw_run_ok("%s; cat state/catalog.db | cksum", unusable[row].damage);
    const struct scene scene = scene_with(PLAIN_CONFIG, -1);
    writer_write(scene.writer, "recorded");
    ASSERT_READS(scene.consumer, "recorded");
    TW_ASSERT_CONTAINS(text_in(list(0), 2), unusable[row].complaint);
    TW_ASSERT_CONTAINS(scene_end(scene), unusable[row].complaint);
    ck_assert_str_eq(tw_run_ok("cat state/catalog.db | cksum"), before);
}
