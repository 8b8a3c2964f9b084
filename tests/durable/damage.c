/* Damaged files, full file systems, and the files of the first release. */
#include "tests/durable/rig.h"

enum {
    LAST = 20000
};

static void record_and_crash(void) {
    const struct tw_process daemon = tw_start_daemon("");
    tw_run_ok("tracewire start always -b 1mb");
    const struct tw_process counter = tw_start_counting(LAST, 1000000);
    tw_await_count(counter);
    tw_signal_and_wait(counter, SIGTERM);
    tw_await_producers(0);
    tw_kill_daemon(daemon);
}

static void assert_tracing_works(const char *name) {
    const struct tw_process counter = tw_start_counting(100, 100000);
    tw_await_count(counter);
    tw_run_ok("tracewire stop %s -o trace", name);
    const struct tw_reported report = tw_run_report("trace");
    ck_assert_uint_eq(tw_reported_pid(report, counter.pid).events, 100);
}

#define SCRIBBLE(file, at)                                                                         \
    "printf 'scribbled' | dd of=$(echo " file ") bs=1 seek=" #at " conv=notrunc"

TW_TEST_ROWS(a_damaged_buffer_is_set_aside_and_what_is_sound_is_kept, 7) {
    static const struct {
        const char *damage;
        unsigned least, most;
    } rows[] = {
        {"truncate -s 100000 *.buffer", LAST / 8, LAST / 2},
        {"truncate -s 0 *.buffer", 0, 0},
        {SCRIBBLE("*.buffer", 0), LAST, LAST},
        {"head -c 8 /dev/zero | dd of=$(echo *.buffer) bs=1 seek=32 conv=notrunc", LAST, LAST},
        {"printf '\\1' | dd of=$(echo *.buffer) bs=1 seek=12 conv=notrunc", LAST, LAST},
        {SCRIBBLE("*.buffer", 4100), LAST - 1023, LAST - 1},
        {SCRIBBLE("*.buffer", 50000), LAST - 2046, LAST - 1},
    };
    record_and_crash();
    tw_run_ok("cd " TW_BUFFERS " && %s && cp *.buffer \"$OLDPWD\"/damaged", rows[row].damage);
    const struct tw_process daemon = tw_start_daemon("");
    TW_ASSERT_SAYS("tracewire snapshot always -o rest", 0, "a damaged file was set aside");
    const uint64_t events = tw_run_report("rest").events;
    ck_assert_uint_ge(events, rows[row].least);
    ck_assert_uint_le(events, rows[row].most);
    assert_tracing_works("always");
    TW_ASSERT_CONTAINS(tw_stop_daemon(daemon), "a damaged file was set aside");
    tw_run_ok("cmp damaged " TW_BUFFERS "/damaged/*.buffer");
}

TW_TEST_ROWS(a_damaged_description_is_set_aside_with_its_buffers, 2) {
    record_and_crash();
    tw_run_ok("cd " TW_BUFFERS " && cp *.buffer \"$OLDPWD\"/whole && %s",
              row ? "truncate -s 0 *.session" : SCRIBBLE("*.session", 12));
    const struct tw_process daemon = tw_start_daemon("");
    tw_run_ok("tracewire start always");
    assert_tracing_works("always");
    TW_ASSERT_CONTAINS(tw_stop_daemon(daemon), "a session cannot be restored");
    tw_run_ok("cmp whole " TW_BUFFERS "/damaged/*.buffer && ls " TW_BUFFERS "/damaged/*.session");
}

TW_TEST_ROWS(other_damage_loses_no_event, 2) {
    record_and_crash();
    tw_run_ok("cd " TW_BUFFERS " && %s", row ? SCRIBBLE("ids", 12) : SCRIBBLE("*.progress", 12));
    const struct tw_process daemon = tw_start_daemon("");
    tw_run_ok("tracewire %s always -o trace", row ? "sessions get" : "stop");
    tw_assert_counts_to("trace", LAST);
    TW_ASSERT_CONTAINS(tw_stop_daemon(daemon), "a damaged file was set aside");
}

/* `prepare` runs where the daemon will, in a mount namespace, and "small" is a tmpfs there. */
static struct tw_process start_confined(const char *prepare) {
    if (tw_run("unshare -rm true").status != 0)
        tw_test_skip("user namespaces");
    const struct tw_process daemon =
        tw_spawn("mkdir small && exec unshare -rm sh -c 'mount -t tmpfs -o size=8m,mode=700 none "
                 "small && %s && exec tracewired'",
                 prepare);
    TW_WAIT_UNTIL(tw_run("tracewire status").status == 0);
    return daemon;
}

static void fill_small(struct tw_process daemon) {
    TW_ASSERT_STATUS(tw_run("cat /dev/zero >/proc/%d/cwd/small/filler", daemon.pid), 1);
}

TW_TEST(a_file_system_that_fills_up_makes_the_ring_turn_early) {
    const struct tw_process daemon = start_confined("export TRACEWIRE_RUNTIME_DIR=small");
    tw_run_ok("tracewire start always -b 7mb");
    const struct tw_process counter = tw_start_counting(100, 100000);
    tw_run_ok("tracewire flush always");
    fill_small(daemon);
    tw_signal_and_wait(counter, SIGTERM);
    tw_await_count(tw_start_counting(400000, 10000000));
    TW_ASSERT_SAYS("tracewire stop always -o trace", 0, "is full, so a buffer holds less");
    const struct tw_reported report = tw_run_report("trace");
    ck_assert_uint_gt(report.events, 10000);
    ck_assert_uint_lt(report.events, 400000);
    ck_assert_str_eq(tw_ask_catalog("SELECT lost_chunks > 0 FROM session"), "1\n");
    tw_stop_daemon(daemon);
}

TW_TEST(buffers_that_do_not_fit_the_runtime_folder_go_to_disk) {
    const struct tw_process daemon = start_confined("export TRACEWIRE_RUNTIME_DIR=small");
    TW_ASSERT_SAYS("tracewire start always -b 64mb", 0, "the buffers are on disk");
    assert_tracing_works("always");
    tw_stop_daemon(daemon);
}

TW_TEST(tracing_goes_on_in_a_read_only_state_folder) {
    const struct tw_process daemon =
        start_confined("mount -o remount,ro small && export TRACEWIRE_STATE_DIR=small");
    TW_ASSERT_SAYS("tracewire start always", 0, "will be lost if the daemon dies");
    assert_tracing_works("always");
    TW_ASSERT_CONTAINS(tw_stop_daemon(daemon), "Read-only file system");
}

TW_TEST(a_trace_that_does_not_fit_the_disk_can_still_be_had) {
    const struct tw_process daemon =
        start_confined("export TRACEWIRE_STATE_DIR=small TRACEWIRE_RUNTIME_DIR=runtime");
    tw_run_ok("tracewire start always");
    tw_await_count(tw_start_counting(LAST, 1000000));
    fill_small(daemon);
    TW_ASSERT_SAYS("tracewire stop always", 1, "No space left");
    tw_run_ok("tracewire stop always -o trace");
    tw_assert_counts_to("trace", LAST);
    tw_stop_daemon(daemon);
}

TW_TEST(a_rotation_waits_out_a_full_disk) {
    const struct tw_process daemon =
        start_confined("export TRACEWIRE_STATE_DIR=small TRACEWIRE_RUNTIME_DIR=runtime");
    tw_run_ok("tracewire start long --rotate-every 100ms");
    const struct tw_process counter = tw_start_counting(UINT32_MAX, 10000);
    fill_small(daemon);
    TW_WAIT_UNTIL(tw_has_printed(daemon, "no part could be stored"));
    tw_run_ok("rm /proc/%d/cwd/small/filler", daemon.pid);
    kill(counter.pid, SIGUSR1);
    const unsigned last = tw_await_count(counter);
    TW_ASSERT_SAYS("tracewire stop long -o trace", 0, "no part could be stored");
    tw_assert_counts_to("trace", last);
    tw_stop_daemon(daemon);
}

TW_TEST(a_file_that_was_replaced_in_the_outage_is_left_alone) {
    tw_require_perfetto();
    struct tw_process daemon = tw_start_daemon("");
    tw_write_file("config",
                  TW_TRACK_EVENT_CONFIG "write_into_file: true file_write_period_ms: 100");
    tw_run_ok("tracewire config encode config | perfetto -c - -o file --detach=key");
    TW_WAIT_UNTIL(tw_run("test -s file").status == 0);
    tw_kill_daemon(daemon);
    tw_run_ok("seq 100000 >file");
    daemon = tw_start_daemon("");
    ck_assert_str_eq(tw_newest_state(), "interrupted");
    tw_run_ok("seq 100000 | cmp file");
    tw_stop_daemon(daemon);
}

/* The fixture is a session "first" that had counted to 500 when its daemon was killed. */
TW_TEST(the_first_format_of_the_files_opens) {
    tw_run_ok("mkdir -p " TW_BUFFERS " && cp '%s'/tests/durable/format-1/* " TW_BUFFERS,
              TW_SOURCE_DIR);
    const struct tw_process daemon = tw_start_daemon("");
    ck_assert_str_eq(tw_newest_state(), "interrupted");
    tw_run_ok("tracewire sessions get first -o trace");
    tw_assert_counts_to("trace", 500);
    ck_assert_ptr_null(strstr(tw_stop_daemon(daemon), "damaged"));
}
