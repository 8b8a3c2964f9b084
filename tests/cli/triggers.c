/* tracewire trigger, and recordings whose config has triggers, against both daemons. */
#include "common/wire/trace_fields.h"
#include "tests/cli/rig.h"

static struct tw_process start_service(int row) {
    return row ? tw_start_traced() : tw_start_daemon("");
}

static void write_config(const char *mode, unsigned timeout_ms) {
    tw_write_file("config",
                  tw_text(TW_TRACK_EVENT_CONFIG "trigger_config { trigger_mode: %s "
                                                "trigger_timeout_ms: %u triggers { name: 'go' } }",
                          mode, timeout_ms));
}

TW_TEST_ROWS(a_stop_trigger_ends_the_recording, 2) {
    const struct tw_process daemon = start_service(row);
    write_config("STOP_TRACING", 600000);
    const struct tw_process cli = tw_start_recording("-c config -o trace");
    const struct tw_process emitter = tw_start_emitter(10);
    tw_run_ok("tracewire trigger other go");
    TW_ASSERT_STATUS(tw_wait(cli), 0);
    ck_assert_uint_eq(tw_count_events("trace"), 10);
    tw_signal_and_wait(emitter, SIGTERM);
    tw_signal_and_wait(daemon, SIGTERM);
}

TW_TEST_ROWS(activate_triggers_starts_a_waiting_recording, 2) {
    const struct tw_process daemon = start_service(row);
    write_config("START_TRACING", 600000);
    const struct tw_process cli = tw_spawn("exec tracewire record -c config -o trace");
    TW_WAIT_UNTIL(tw_has_printed(cli, "Waiting for"));
    tw_run_ok("echo 'activate_triggers: \"go\"' | tracewire record -c -");
    TW_ASSERT_CONTAINS(tw_run_ok("tracewire status"), "STARTED");
    const struct tw_process emitter = tw_start_emitter(10);
    TW_ASSERT_STATUS(tw_signal_and_wait(cli, SIGINT), 0);
    ck_assert_uint_eq(tw_count_events("trace"), 10);
    tw_signal_and_wait(emitter, SIGTERM);
    tw_signal_and_wait(daemon, SIGTERM);
}

TW_TEST_ROWS(each_snapshot_trigger_saves_a_file, 2) {
    const struct tw_process daemon = start_service(row);
    write_config("CLONE_SNAPSHOT", 600000);
    const struct tw_process cli = tw_start_recording("-c config -o trace");
    const struct tw_process first = tw_start_emitter(10);
    tw_run_ok("tracewire trigger go");
    TW_WAIT_UNTIL(tw_has_printed(cli, "Wrote trace.0"));
    const struct tw_process second = tw_start_emitter(5);
    tw_run_ok("tracewire trigger go go");
    TW_WAIT_UNTIL(tw_has_printed(cli, "Wrote trace.2"));
    TW_ASSERT_STATUS(tw_signal_and_wait(cli, SIGINT), 0);
    ck_assert_str_eq(tw_run_ok("echo trace*[!k]"), "trace.0 trace.1 trace.2\n");
    ck_assert_uint_eq(tw_count_events("trace.0"), 10);
    ck_assert_uint_eq(tw_count_events("trace.1"), 15);
    ck_assert_uint_eq(tw_count_packets("trace.1", TW_PACKET_CLONE_TRIGGER), 1);
    tw_signal_and_wait(first, SIGTERM);
    tw_signal_and_wait(second, SIGTERM);
    tw_signal_and_wait(daemon, SIGTERM);
}

TW_TEST(a_trigger_that_never_came_wipes_no_file) {
    tw_write_file("trace", "precious");
    tw_write_file("config",
                  "buffers { size_kb: 64 } data_sources { config { name: 'track_event' } }"
                  " output_path: '/absent/elsewhere' trigger_config { trigger_mode: STOP_TRACING"
                  " trigger_timeout_ms: 600000 triggers { name: 'a' } }");
    const struct tw_outcome outcome = tw_run("tracewire record -c config -o trace -- cli_emit 5");
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(outcome, 1).err, "trace is left as it was");
    TW_ASSERT_CONTAINS(outcome.err, "output_path was ignored");
    ck_assert_str_eq(tw_read_file("trace", NULL), "precious");
}

TW_TEST(a_trigger_that_never_came_is_named) {
    write_config("STOP_TRACING", 600000);
    const struct tw_outcome outcome = tw_run("tracewire record -c config -o trace -- cli_emit 5");
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(outcome, 0).err, "none of the config's triggers came");
    ck_assert_uint_eq(tw_count_events("trace"), 0);
}
