/* What is said when a session, or its row in the catalog, is not whole. */
#include "tests/cli/rig.h"

#define REMOVED "Raise tracewired's --keep-bytes"
#define WAITS "waits for the daemon to be started"

static bool listed_flag(const char *key) {
    json_auto_t *sessions = tw_run_json("tracewire sessions --json");
    const json_t *flag = json_object_get(json_array_get(sessions, 0), key);
    ck_assert(json_is_boolean(flag));
    return json_is_true(flag);
}

static json_int_t count_removed(void) {
    json_auto_t *session = tw_run_json("tracewire sessions show 1 --json");
    return json_integer_value(json_object_get(session, "removed_traces"));
}

static void assert_shown_with_loss(const char *text) {
    const char *shown = tw_run_ok("tracewire sessions show 1");
    TW_ASSERT_CONTAINS(shown, text);
    ck_assert_ptr_null(strstr(shown, "Nothing lost"));
}

TW_TEST(parts_that_retention_took_are_a_loss) {
    const struct tw_process daemon = tw_start_daemon("--keep-bytes 1kb");
    tw_run_ok("tracewire start ring --rotate-size 128kb && cli_emit 50000");
    TW_WAIT_UNTIL(strstr(tw_run_ok("tracewire sessions show ring"), "-part.pftrace"));
    const char *said = TW_ASSERT_STATUS(tw_run("tracewire stop ring -o trace"), 0).err;
    ck_assert_uint_lt(tw_count_events("trace"), 50000);
    TW_ASSERT_CONTAINS(said, tw_text("removed %lld trace", count_removed()));
    TW_ASSERT_CONTAINS(said, "some data lost");
    TW_ASSERT_SAYS("tracewire sessions get ring -o again", 0, REMOVED);
    assert_shown_with_loss(REMOVED);
    tw_stop_daemon(daemon);
}

TW_TEST(a_removed_snapshot_takes_nothing_from_the_final_trace) {
    const struct tw_process daemon = tw_start_daemon("--keep-bytes 1kb");
    tw_run_ok("tracewire start ring -b 1mb && cli_emit 500 && tracewire snapshot ring");
    TW_ASSERT_SAYS("tracewire stop ring -o trace", 0, "nothing lost");
    ck_assert_uint_eq(tw_count_events("trace"), 500);
    ck_assert_int_eq(count_removed(), 1);
    tw_stop_daemon(daemon);
}

TW_TEST(a_session_waits_for_the_daemon_and_loses_a_producer_that_ends_meanwhile) {
    struct tw_process daemon = tw_start_daemon("");
    tw_run_ok("tracewire start ring -b 1mb");
    tw_start_emitter(10);
    tw_run_ok("tracewire flush ring && tracewire sessions show ring");
    ck_assert(!listed_flag("waits_for_daemon") && !listed_flag("has_uncounted_loss"));
    tw_signal_and_wait(daemon, SIGKILL);
    tw_stop_emitters();
    ck_assert(listed_flag("waits_for_daemon"));
    TW_ASSERT_SAYS("tracewire sessions", 0, WAITS);
    TW_ASSERT_SAYS("tracewire sessions get ring", 1, WAITS);
    TW_ASSERT_SAYS("tracewire sessions rm ring", 1, WAITS);
    assert_shown_with_loss(WAITS);

    daemon = tw_start_daemon("");
    TW_WAIT_UNTIL(strstr(tw_run_ok("tracewire stats ring"), "how many is unknown"));
    TW_ASSERT_SAYS("tracewire snapshot ring -o snapshot", 0, "some data lost");
    TW_ASSERT_SAYS("tracewire stop ring", 0, "some data lost");
    ck_assert(listed_flag("has_uncounted_loss"));
    TW_ASSERT_CONTAINS(tw_run_ok("tracewire sessions"), "uncounted events");
    assert_shown_with_loss("how many is unknown");
    tw_stop_daemon(daemon);
}

TW_TEST(an_interrupted_session_without_a_trace_has_unknown_losses) {
    const struct tw_process cli = tw_spawn(
        "exec tracewire record -o trace -- sh -c 'while kill -0 $PPID; do sleep 0.02; done'");
    TW_WAIT_UNTIL(strstr(tw_run_ok("tracewire sessions"), "recording"));
    tw_signal_and_wait(cli, SIGKILL);
    assert_shown_with_loss("Lost:    unknown");
    ck_assert(!listed_flag("waits_for_daemon"));
}

#define LOCKED(command)                                                                            \
    "sqlite3 -cmd '.timeout 5000' \"$TRACEWIRE_STATE_DIR/catalog.db\" 'BEGIN IMMEDIATE' "          \
    "'.shell " command "'"

TW_TEST(a_private_recording_says_that_a_locked_catalog_lacks_it) {
    tw_run_ok("tracewire record -o first -- cli_emit 1");
    const char *said =
        TW_ASSERT_STATUS(tw_run(LOCKED("tracewire record -o trace -- cli_emit 5")), 0).err;
    TW_ASSERT_CONTAINS(said, "this recording may be missing from 'tracewire sessions': ");
    TW_ASSERT_CONTAINS(said, "database is locked; close the program");
    ck_assert_uint_eq(tw_count_events("trace"), 5);
}

TW_TEST(the_notice_of_a_locked_catalog_stays_true_after_it_has_caught_up) {
    const struct tw_process daemon = tw_start_daemon("");
    tw_run_ok("tracewire sessions");
    TW_ASSERT_SAYS(LOCKED("tracewire start ring -b 1mb && tracewire sessions"), 0,
                   "this list may be out of date");
    TW_ASSERT_SAYS("tracewire stop ring", 0, "a write failed, and is retried until it succeeds");
    tw_stop_daemon(daemon);
}
