/* Every way of writing a config gives the bytes that protoc makes of the plain way. */
#include "common/wire/message.h"
#include "common/wire/reader.h"
#include "proto/perfetto/config/trace_config.pb.h"
#include "tests/config/helpers.h"

static const char *const standard[] = {
    "buffers{size_kb:1024}",
    "buffers:{size_kb:1,fill_policy:DISCARD;};buffers<size_kb:2>,duration_ms:5",
    "buffers: [{size_kb: 1}, <size_kb: 2>] buffers [] buffers [{}]",
    "duration_ms: 1 buffers { size_kb: 1 } activate_triggers: 'a' buffers { size_kb: 2 }",
    "activate_triggers: [\"a\", 'b' \"c\"] activate_triggers: 'd'",
    "unique_session_name: 'say \"hi\"' \" it's\" # between\n ' # not a comment'",
    "unique_session_name: \"\\a\\b\\f\\n\\r\\t\\v\\\\\\'\\\"\\?\"",
    "unique_session_name: '\\0\\7\\101\\1011\\x7\\x41\\x414'",
    "unique_session_name: '\\u0041\\u00e9\\u20AC\\U0001f600\\ud83d\\ude00 é€'",
    "unique_session_name: ''",
    "trace_filter { bytecode: '\\377\\xfe' }",
    "duration_ms: 0xFFffFFff flush_period_ms: 0X1e flush_timeout_ms: 007 exclusive_prio: 0",
    "max_file_size_bytes: 18446744073709551615 bugreport_score: -2147483648",
    "trace_uuid_msb: -9223372036854775808 trace_uuid_lsb: 9223372036854775807",
    "bugreport_score: - 0x10",
    "lockdown_mode: 2 buffers { fill_policy: 0x1 }",
    "deferred_start: t write_into_file: True notify_traceur: 1 trace_all_machines: true",
    "deferred_start: f write_into_file: False notify_traceur: 0 trace_all_machines: false",
    "trigger_config { triggers [{skip_probability: .5}, {skip_probability: 1}] }",
    "trigger_config { triggers [{skip_probability: 1e-3}, {skip_probability: -2.5E+1f}] }",
    "trigger_config { triggers [{skip_probability: 1.}, {skip_probability: 0.1}] }",
    "trigger_config { triggers [{skip_probability: -inf}, {skip_probability: Infinity}] }",
    "compression { deflate {} }",
    "#\n#\n\n\tduration_ms\t# why\n:\v\f7# no newline at the end",
};

TW_TEST_ROWS(standard_text_encodes_as_protoc_encodes_it, TW_COUNT(standard)) {
    TW_ASSERT_SAME_CONFIG(tw_encode(standard[row]),
                          tw_protoc("encode", tw_span_of_text(standard[row])));
}

static const struct {
    const char *written, *plain;
} lenient[] = {
    {"duration_ms 5 activate_triggers ['a']", "duration_ms: 5 activate_triggers: 'a'"},
    {"activate_triggers: ['a', 'b',]", "activate_triggers: ['a', 'b']"},
    {"\xef\xbb\xbf# a\r\nduration_ms: 5\r\n", "duration_ms: 5"},
    {"# a\rduration_ms: 5\r", "duration_ms: 5"},
    {"buffers {}\n\xef\xbb\xbf# a second file\nbuffers {}", "buffers {} buffers {}"},
    {"\xc2\xa0 duration_ms:\xc2\xa0 5", "duration_ms: 5"},
    {"output_path: \"{\n  \\\"a\\\"\r\n}\"\n", "output_path: '{\\n  \"a\"\\n}'"},
    {"# in colour: \x1b[1m\nduration_ms: 5", "duration_ms: 5"},
};

TW_TEST_ROWS(text_that_protoc_refuses_means_the_obvious, TW_COUNT(lenient)) {
    const struct tw_loaded loaded = tw_load(tw_span_of_text(lenient[row].written));
    TW_ASSERT_SAME_CONFIG(loaded.binary, tw_protoc("encode", tw_span_of_text(lenient[row].plain)));
    ck_assert_str_eq(loaded.warnings, "");
}

TW_TEST(a_block_of_another_data_source_is_skipped_with_one_warning) {
    const struct tw_loaded loaded =
        tw_load(tw_span_of_text("data_sources { config {\r\n"
                                "  heapprofd_config { a: '}' b < c: [1, -2.5] d {} > } # }\n"
                                "  name: 'android.heapprofd' } }"));
    TW_ASSERT_SAME_CONFIG(loaded.binary,
                          tw_encode("data_sources { config { name: 'android.heapprofd' } }"));
    ck_assert_str_eq(loaded.warnings,
                     "test.cfg:2: skipped 'heapprofd_config', a block that tracewire does not "
                     "read as text; a binary config would carry it\n");
}

TW_TEST(a_leading_zero_is_octal_and_earns_a_warning) {
    const struct tw_loaded loaded = tw_load(tw_span_of_text("duration_ms: 0100"));
    TW_ASSERT_SAME_CONFIG(loaded.binary, tw_encode("duration_ms: 64"));
    TW_ASSERT_CONTAINS(loaded.warnings, "0100 is octal for 64");
}

TW_TEST(binary_passes_through_with_its_order_padding_and_unknown_fields) {
    static const char binary[] = "\x18\x85\x80\x00"
                                 "\xc0\x3e\x01"
                                 "\x0a\x02\x08\x04";
    const struct tw_span content = tw_span_of(binary, sizeof binary - 1);
    TW_ASSERT_SAME_CONFIG(tw_load(content).binary, content);
    ck_assert_str_eq(tw_print(content),
                     "duration_ms: 5\n# unknown field 1000\nbuffers {\n  size_kb: 4\n}\n");
}

TW_TEST(binary_that_reads_as_a_comment_is_still_binary) {
    const struct tw_span binary = tw_encode(tw_text("buffers { size_kb: 4 name: '%031d' }", 0));
    ck_assert_mem_eq(binary.data, "\n#", 2);
    TW_ASSERT_SAME_CONFIG(tw_load(binary).binary, binary);
}

TW_TEST(text_that_reads_as_protobuf_is_still_text) {
    const struct tw_span text = tw_span_of_text(tw_text("\n %-32s", "duration_ms: 5"));
    ck_assert_uint_eq(tw_wire_find(text, perfetto_TraceConfig_buffers_tag).bytes.size, 32);
    TW_ASSERT_SAME_CONFIG(tw_load(text).binary, tw_encode("duration_ms: 5"));
}

TW_TEST(the_generated_messages_decode_what_the_parser_writes) {
    const struct tw_span binary =
        tw_encode("buffers { size_kb: 64 name: 'ring' } trace_filter { bytecode: 'x' }"
                  "data_sources { producer_name_filter: ['a', 'b'] config { name: 'track_event'"
                  "  track_event_config { enabled_categories: 'db' } } }"
                  "trigger_config { triggers { name: 'slow' skip_probability: 0.25 } }");
    perfetto_TraceConfig config = {0};
    ck_assert(tw_message_decode(TW_MESSAGE(perfetto_TraceConfig, &config), binary));
    ck_assert(config.buffers_count == 1 && tw_span_is(config.buffers[0].name, "ring"));
    ck_assert(tw_span_is(config.trace_filter, "\n\1x"));
    ck_assert_str_eq(config.data_sources[0].producer_name_filter[1], "b");
    ck_assert_double_eq(config.trigger_config.triggers[0].skip_probability, 0.25);

    perfetto_DataSourceConfig source = {0};
    ck_assert(tw_message_decode(TW_MESSAGE(perfetto_DataSourceConfig, &source),
                                config.data_sources[0].config));
    ck_assert(tw_span_is(source.name, "track_event"));
    ck_assert(tw_span_is(source.track_event_config, "\22\2db"));
    tw_message_release(TW_MESSAGE(perfetto_TraceConfig, &config));
}
