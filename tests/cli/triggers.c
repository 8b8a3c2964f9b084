/* tracewire trigger, and recordings whose config has triggers, against both daemons. */
#include "common/wire/trace_fields.h"
#include "tests/cli/rig.h"

static void write_config(const char *mode) {
    tw_write_file("config", tw_text(TW_TRACK_EVENT_CONFIG
                                    "trigger_config { trigger_mode: %s "
                                    "trigger_timeout_ms: 600000 triggers { name: 'go' } }",
                                    mode));
}

static struct tw_process service, cli;

/* Row 0 has our daemon, and row 1 Perfetto's. */
static void begin(int row, const char *mode, const char *sign_of_readiness) {
    service = row ? tw_start_traced() : tw_start_daemon("");
    write_config(mode);
    cli = tw_spawn("exec tracewire record -c config -o trace");
    TW_WAIT_UNTIL(tw_has_printed(cli, sign_of_readiness));
}

/* With a signal of 0, the recording must end by itself. */
static void end(int stop_signal) {
    TW_ASSERT_STATUS(tw_signal_and_wait(cli, stop_signal), 0);
    tw_stop_emitters();
    tw_signal_and_wait(service, SIGTERM);
}

TW_TEST_ROWS(a_stop_trigger_ends_the_recording, 2) {
    begin(row, "STOP_TRACING", "Recording to");
    tw_start_emitter(10);
    tw_run_ok("tracewire trigger other go");
    end(0);
    ck_assert_uint_eq(tw_count_events("trace"), 10);
}

TW_TEST_ROWS(activate_triggers_starts_a_waiting_recording, 2) {
    begin(row, "START_TRACING", "Waiting for");
    tw_run_ok("echo 'activate_triggers: \"go\"' | tracewire record -c -");
    TW_ASSERT_CONTAINS(tw_run_ok("tracewire status"), "STARTED");
    tw_start_emitter(10);
    end(SIGINT);
    ck_assert_uint_eq(tw_count_events("trace"), 10);
}

TW_TEST_ROWS(each_snapshot_trigger_saves_a_file, 2) {
    begin(row, "CLONE_SNAPSHOT", "Recording to");
    tw_start_emitter(10);
    tw_run_ok("tracewire trigger go");
    TW_WAIT_UNTIL(tw_has_printed(cli, "Wrote trace.0"));
    tw_start_emitter(5);
    tw_run_ok("tracewire trigger go go");
    TW_WAIT_UNTIL(tw_has_printed(cli, "Wrote trace.2"));
    end(SIGINT);
    ck_assert_str_eq(tw_run_ok("echo trace*[!k]"), "trace.0 trace.1 trace.2\n");
    ck_assert_uint_eq(tw_count_events("trace.0"), 10);
    ck_assert_uint_eq(tw_count_events("trace.1"), 15);
    ck_assert_uint_eq(tw_count_packets("trace.1", TW_PACKET_CLONE_TRIGGER), 1);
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
    write_config("STOP_TRACING");
    const struct tw_outcome outcome = tw_run("tracewire record -c config -o trace -- cli_emit 5");
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(outcome, 0).err, "none of the config's triggers came");
    ck_assert_uint_eq(tw_count_events("trace"), 0);
}
