/* A catalog that cannot be used costs a message, and never a recording or a stored trace. */
#include <signal.h>
#include <sys/mount.h>

#include "tests/catalog/rig.h"

static const char *listing_error(void) {
    return text_in(call(TW_RPC_LIST_SESSIONS, NOTHING), 2);
}

static void assert_traces(struct scene scene) {
    writer_write(scene.writer, "recorded");
    ASSERT_READS(scene.consumer, "recorded");
}

TW_TEST(a_state_folder_that_is_a_file_is_explained) {
    tw_write_file("state", "");
    setenv("TRACEWIRE_RUNTIME_DIR", "runtime", 1);
    const struct scene scene = scene_with(PLAIN_CONFIG, -1);
    assert_traces(scene);
    TW_ASSERT_CONTAINS(listing_error(), "set TRACEWIRE_STATE_DIR to a folder that you can write");
    TW_ASSERT_CONTAINS(notices_of(scene.consumer), "Not a directory");
    TW_ASSERT_CONTAINS(scene_end(scene), "cannot use the state folder");
}

static const char *const newer_catalogs[] = {
    "'PRAGMA user_version = 5'",
    "'PRAGMA journal_mode = WAL' 'PRAGMA user_version = 5'",
    "'.dbconfig no_ckpt_on_close on' 'PRAGMA journal_mode = WAL' 'PRAGMA user_version = 5'",
};

TW_TEST_ROWS(a_newer_catalog_is_refused_and_left_untouched, TW_COUNT(newer_catalogs)) {
    /* The log's index holds no data, and any reader rewrites it. */
    const char *look = "ls state/catalog*; cksum $(ls state/catalog* | grep -v shm)";
    tw_run_ok("mkdir state && sqlite3 state/catalog.db %s", newer_catalogs[row]);
    const char *before = tw_run_ok("%s", look);
    const struct scene scene = scene_with(PLAIN_CONFIG, -1);
    assert_traces(scene);
    TW_ASSERT_CONTAINS(listing_error(), "a newer version of tracewire wrote it; upgrade");
    TW_ASSERT_CONTAINS(remove_session(1), "a newer version");
    TW_ASSERT_CONTAINS(scene_end(scene), "a newer version");
    ck_assert_str_eq(tw_run_ok("%s", look), before);
}

static const char *const damages[] = {
    "yes | head -c 8192 >state/catalog.db",
    "truncate -s 6000 state/catalog.db",
    "yes | dd conv=notrunc iflag=fullblock bs=4096 seek=1 count=12 of=state/catalog.db",
};

TW_TEST_ROWS(a_damaged_catalog_is_set_aside_and_its_traces_are_listed_again, TW_COUNT(damages)) {
    plant_trace(1, 1, "final", 0, 60);
    enter_private();
    record_session("lost");
    leave_private();
    const char *damaged = tw_run_ok("%s; cksum <state/catalog.db", damages[row]);
    enter_private();
    TW_ASSERT_CONTAINS(listing_error(), "move the file away, and a new one is made");
    leave_private();

    const struct scene scene = scene_with(PLAIN_CONFIG, -1);
    assert_traces(scene);
    TW_WAIT_UNTIL(strcmp(LISTED_STATES(), "recording finished") == 0);
    const int64_t id = strtol(ask("SELECT session_id FROM trace"), NULL, 10);
    ck_assert_str_eq(labels_in(read_stored(id, 0).data), "final1");
    TW_ASSERT_CONTAINS(scene_end(scene), "has been set aside as");
    ck_assert_str_eq(tw_run_ok("cat state/catalog.db.damaged-*[0-9] | cksum"), damaged);
    ck_assert_str_eq(ask("PRAGMA integrity_check"), "ok");
}

TW_TEST(a_locked_catalog_is_still_read_and_catches_up) {
    const struct tw_process daemon = start_daemon("");
    record_session("before");
    ck_assert_str_eq(LISTED_STATES(), "finished");
    sqlite3 *holder = open_catalog();
    ck_assert_int_eq(sqlite3_exec(holder, "BEGIN IMMEDIATE", NULL, NULL, NULL), SQLITE_OK);
    record_session("during");
    ck_assert_str_eq(listed(NOTHING, 2), "before");
    ck_assert(tw_has_printed(daemon, "database is locked; close the program that holds it"));
    sqlite3_close(holder);
    TW_WAIT_UNTIL(tw_has_printed(daemon, "has caught up"));
    ck_assert_str_eq(ask("SELECT name, state FROM session ORDER BY id"),
                     "before|finished during|finished");
    end_scenario(daemon);
}

#define FILL_DISK "cat /dev/zero >state/filler"

TW_TEST_ROWS(a_full_disk_is_explained_and_caught_up_with, 2) {
    mount_small_state();
    if (row == 0)
        tw_run(FILL_DISK);
    const struct tw_process daemon = start_daemon("");
    if (row == 1)
        tw_run(FILL_DISK);
    record_session("during");
    TW_WAIT_UNTIL(tw_has_printed(daemon, "; free some space"));
    ck_assert_str_eq(LISTED_IDS(NOTHING), "");
    tw_run_ok("rm state/filler");
    TW_WAIT_UNTIL(tw_has_printed(daemon, "has caught up"));
    ck_assert_str_eq(ask("SELECT name, state FROM session; PRAGMA integrity_check"),
                     "during|finished ok");
    end_scenario(daemon);
}

TW_TEST_ROWS(removing_a_session_makes_room_on_a_full_disk, 2) {
    mount_small_state();
    const char *path = plant_trace(1, 1, "final", TW_MIB, 60);
    const struct tw_process daemon = start_daemon("");
    TW_WAIT_UNTIL(*LISTED_IDS(NOTHING));
    if (row == 1) {
        tw_stop_daemon(daemon);
        enter_private();
    }
    tw_run(FILL_DISK);
    ck_assert_str_eq(remove_session(1), "");
    ck_assert_str_eq(LISTED_IDS(NOTHING), "");
    ck_assert_int_ne(access(path, F_OK), 0);
    if (row == 1)
        leave_private();
    else
        end_scenario(daemon);
}

static void remount_state(unsigned long flags) {
    ck_assert_int_eq(mount(NULL, "state", NULL, MS_REMOUNT | flags, NULL), 0);
}

/* A killed daemon leaves the rows in the log, and one that is stopped in the database itself. */
TW_TEST_ROWS(a_read_only_folder_is_read_and_is_written_once_it_can_be, 2) {
    mount_small_state();
    plant_trace(1, 1, "final", 0, 60);
    struct tw_process daemon = start_daemon("");
    TW_WAIT_UNTIL(*LISTED_IDS(NOTHING));
    tw_signal_and_wait(daemon, row ? SIGKILL : SIGTERM);
    remount_state(MS_RDONLY);
    enter_private();
    ck_assert_str_eq(labels_in(read_stored(1, 0).data), "final1");
    TW_ASSERT_CONTAINS(remove_session(1), "Read-only file system");
    leave_private();

    daemon = start_daemon("");
    record_session("during");
    ck_assert_str_eq(LISTED_IDS(NOTHING), "1");
    ck_assert(tw_has_printed(daemon, "Read-only file system"));
    remount_state(0);
    ck_assert_str_eq(LISTED_IDS(NOTHING), "2 1");
    end_scenario(daemon);
}
