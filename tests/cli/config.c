/* tracewire config, and the config fields that change how record works. */
#include "common/wire/trace_fields.h"
#include "tests/cli/rig.h"
#include "tests/support/report.h"

TW_TEST(check_explains_and_creates_nothing) {
    tw_write_file("config", TW_TRACK_EVENT_CONFIG
                  "write_into_file: true output_path: 'out' notify_traceur: true trigger_config { "
                  "trigger_mode: START_TRACING trigger_timeout_ms: 9000 "
                  "triggers { name: 'a\\033' stop_delay_ms: 2000 } }");
    const struct tw_outcome outcome = TW_ASSERT_STATUS(tw_run("tracewire config check config"), 0);
    ck_assert_str_eq(outcome.out, "Buffer 0: 4.00 MiB, a ring, which keeps the newest data\n"
                                  "Data source 'track_event': into buffer 0\n"
                                  "Duration: waits up to 9.00 s for triggers\n"
                                  "Trigger 'a\\x1b': starts the session for 2.00 s\n"
                                  "Output: written as it records, to out\n");
    TW_ASSERT_CONTAINS(outcome.err, "only Android can honour it: notify_traceur");
    ck_assert_str_eq(tw_run_ok("ls"), "config\n");
}

static const struct {
    const char *fields;
    const char *message;
} refusals[] = {
    {"data_sources { config { name: 'x' target_buffer: 3 } }", "target_buffer 3"},
    {"trace_filter { bytecode: 'x' }", "trace_filter"},
    {"cmd_trace_start_delay { min_delay_ms: 5 }", "set both"},
};

TW_TEST_ROWS(check_fails_on_what_would_be_refused, TW_COUNT(refusals)) {
    tw_write_file("config", tw_text(TW_TRACK_EVENT_CONFIG "%s", refusals[row].fields));
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_run("tracewire config check config"), 1).err,
                       refusals[row].message);
}

TW_TEST(encode_writes_the_binary_form_which_txt_refuses) {
    ck_assert_str_eq(tw_run_ok("echo 'duration_ms: 5' | tracewire config encode -"), "\x18\x05");
    tw_write_file("config", TW_TRACK_EVENT_CONFIG);
    tw_run_ok("tracewire config encode config >binary");
    tw_run_ok("tracewire record -c binary -o trace -- cli_emit 5");
    ck_assert_uint_eq(tw_count_events("trace"), 5);
    TW_ASSERT_STATUS(tw_run("tracewire record --txt -c binary -o trace -- cli_emit 5"), 1);
}

static const struct {
    const char *fields;
    uint32_t packet_field;
    uint64_t least_ms;
} kinds[] = {
    {"deferred_start: true", TW_PACKET_TRACK_EVENT, 0},
    {"cmd_trace_start_delay { min_delay_ms: 200 max_delay_ms: 210 }", TW_PACKET_TRACK_EVENT, 200},
    {"compression_type: COMPRESSION_TYPE_DEFLATE", TW_PACKET_DEFLATED_PACKETS, 0},
    {"write_into_file: true compression { zstd {} }", TW_PACKET_ZSTD_PACKETS, 0},
};

TW_TEST_ROWS(each_kind_of_config_records, TW_COUNT(kinds)) {
    tw_write_file("config", tw_text(TW_TRACK_EVENT_CONFIG "%s", kinds[row].fields));
    const uint64_t began_ms = tw_monotonic_ms();
    tw_run_ok("tracewire record -c config -o trace -- cli_emit 50");
    ck_assert_uint_ge(tw_monotonic_ms() - began_ms, kinds[row].least_ms);
    ck_assert_uint_gt(tw_count_packets("trace", kinds[row].packet_field), 0);
    ck_assert_uint_eq(tw_run_report("trace").events, 50);
}
