/* start, snapshot and stop. */
#include "tests/cli/rig.h"

static struct tw_process service;

static void begin(const char *flags) {
    service = tw_start_daemon("");
    tw_run_ok("tracewire start ring %s", flags);
}

static void end(void) {
    tw_stop_emitters();
    tw_stop_daemon(service);
}

static size_t count_stored(const char *arguments) {
    tw_run_ok("tracewire sessions get %s -o got", arguments);
    return tw_count_events("got");
}

static size_t count_traces(void) {
    json_auto_t *session = tw_run_json("tracewire sessions show ring --json");
    return json_array_size(json_object_get(session, "stored_traces"));
}

TW_TEST(snapshots_take_nothing_from_the_final_trace) {
    begin("");
    tw_start_emitter(10);
    TW_ASSERT_SAYS("tracewire snapshot ring -o first", 0, "from 1 producer");
    ck_assert_uint_eq(tw_count_events("first"), 10);
    tw_start_emitter(5);
    TW_ASSERT_SAYS("tracewire snapshot ring", 0, "tracewire sessions get 1 --trace 1\n");
    tw_start_emitter(1);
    TW_ASSERT_SAYS("tracewire stop ring -o - >last", 0, "nothing lost");
    ck_assert_uint_eq(tw_count_events("last"), 16);
    ck_assert_uint_eq(count_stored("1 --trace 1"), 15);
    ck_assert_uint_eq(count_stored("ring"), 16);
    end();
}

TW_TEST_ROWS(a_session_outlives_the_daemon, 2) {
    begin("-b 1mb");
    tw_run_ok("cli_emit 100");
    tw_await_producers(0);
    tw_signal_and_wait(service, row ? SIGTERM : SIGKILL);
    service = tw_start_daemon("");
    tw_start_emitter(11);
    TW_ASSERT_CONTAINS(tw_run_ok("tracewire status"), "  daemon\n");
    TW_ASSERT_SAYS("tracewire stop ring", 0, "Stored session 1: ");
    end();
    ck_assert_uint_eq(count_stored("1"), 111);
}

TW_TEST(a_bad_path_leaves_the_session_running_and_a_failed_write_names_the_stored_trace) {
    begin("");
    tw_start_emitter(10);
    TW_ASSERT_SAYS("tracewire stop ring -o absent/trace", 1, "create its folder");
    TW_ASSERT_SAYS("tracewire stop rang", 1, "did you mean 'ring'");
    TW_ASSERT_SAYS("tracewire start ring", 1, "ring");
    TW_ASSERT_SAYS("tracewire stop ring -o /dev/full", 1, "'tracewire sessions get 1'");
    ck_assert_uint_eq(count_stored("1"), 10);
    TW_ASSERT_SAYS("tracewire stop ring", 1,
                   "has ended; get its trace with 'tracewire sessions get 1'");
    end();
}

TW_TEST(a_trace_that_cannot_be_stored_is_read_from_the_buffers) {
    begin("");
    tw_start_emitter(10);
    tw_run_ok("cd \"$TRACEWIRE_STATE_DIR\" && rm -rf traces && touch traces");
    TW_ASSERT_SAYS("tracewire stop ring", 1, "again, with -o FILE");
    TW_ASSERT_SAYS("tracewire stop ring -o /dev/full", 1, "still holds the trace");
    TW_ASSERT_SAYS("tracewire stop ring -o trace", 0, "Wrote trace");
    ck_assert_uint_eq(tw_count_events("trace"), 10);
    TW_ASSERT_CONTAINS(tw_run_ok("tracewire status"), "There is no session");
    end();
}

TW_TEST(losses_and_sources_that_never_ran_are_told_as_by_record) {
    begin("-b 64kb sched/sched_switch");
    tw_start_emitter(100000);
    const char *said = TW_ASSERT_STATUS(tw_run("tracewire stop ring -o trace"), 0).err;
    TW_ASSERT_CONTAINS(said, "no producer has the data source 'linux.ftrace'");
    TW_ASSERT_CONTAINS(said, "B lost.");
    tw_stop_emitters();
    tw_run_ok("tracewire start empty; echo old >precious");
    TW_ASSERT_SAYS("tracewire stop empty -o precious", 1, "left as it was");
    end();
}

TW_TEST(the_flight_recorder_stores_a_snapshot_on_its_trigger) {
    begin("--snapshot-on slow --before 1h --after 10ms");
    tw_start_emitter(10);
    tw_run_ok("tracewire trigger slow");
    TW_WAIT_UNTIL(count_traces() == 1);
    ck_assert_uint_eq(count_stored("ring"), 10);
    TW_ASSERT_CONTAINS(tw_run_ok("tracewire status"), "STARTED");
    end();
}

TW_TEST(stop_joins_the_parts) {
    begin("--rotate-size 128kb");
    tw_start_emitter(100000);
    TW_WAIT_UNTIL(count_traces() >= 1);
    tw_run_ok("tracewire stop ring -o trace");
    ck_assert_uint_eq(tw_count_events("trace"), 100000);
    ck_assert_uint_gt(count_traces(), 1);
    end();
}

TW_TEST(flags_are_laid_over_the_config) {
    tw_write_file("config", TW_TRACK_EVENT_CONFIG
                  "compression { deflate {} } tracewire { "
                  "flight_recorder { trigger: 'a' before_ms: 1 after_ms: 2 } }");
    begin("-c config -t 1h --snapshot-on b --snapshot-on-crash --before 3s --min-interval 4s "
          "--max-per-day 5 --compress zstd --storage disk");
    const char *shown = tw_run_ok("tracewire sessions show ring | tr -s ' \\n' ' '");
    static const char *const fields[] = {
        "duration_ms: 3600000",  "compression { zstd {",    "storage: DISK",   "trigger: \"a\"",
        "trigger: \"b\"",        "on_producer_death: true", "before_ms: 3000", "after_ms: 2",
        "min_interval_ms: 4000", "max_per_24_h: 5",
    };
    for (size_t i = 0; i < TW_COUNT(fields); i++)
        TW_ASSERT_CONTAINS(shown, fields[i]);
    end();
}

TW_TEST_ROWS(record_leaves_a_rotated_session_in_the_catalog, 2) {
    tw_write_file("config", TW_TRACK_EVENT_CONFIG "tracewire { rotation { size_kb: 128 } }");
    const char *said = NULL;
    if (row) {
        said = TW_ASSERT_STATUS(tw_run("tracewire record -c config -- cli_emit 50000"), 0).err;
    } else {
        service = tw_start_daemon("");
        const struct tw_process cli = tw_start_recording("-c config");
        tw_start_emitter(50000);
        said = TW_ASSERT_STATUS(tw_signal_and_wait(cli, SIGINT), 0).err;
        end();
    }
    TW_ASSERT_CONTAINS(said, "tracewire sessions get 1");
    ck_assert_str_eq(tw_run_ok("echo *.pftrace"), "*.pftrace\n");
    ck_assert_uint_eq(count_stored("1"), 50000);
}

TW_TEST(traced_gives_snapshots_and_ignores_rotation_but_owns_no_session) {
    service = tw_start_traced();
    TW_ASSERT_SAYS("tracewire start ring", 1, "use a current tracewired");
    tw_write_file("config", TW_TRACK_EVENT_CONFIG "unique_session_name: 'ring' "
                                                  "tracewire { rotation { size_kb: 128 } }");
    const struct tw_process cli = tw_start_recording("-c config -o trace");
    tw_start_emitter(10);
    tw_run_ok("tracewire snapshot ring -o snapshot");
    TW_ASSERT_STATUS(tw_signal_and_wait(cli, SIGINT), 0);
    ck_assert_uint_eq(tw_count_events("snapshot"), 10);
    ck_assert_uint_eq(tw_count_events("trace"), 10);
}
