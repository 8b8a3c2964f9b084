/* A bad config gives one error that says where, why and what to do. */
#include "common/wire/writer.h"
#include "tests/config/helpers.h"

static const char *refusal(struct tw_span content) {
    TW_AUTO_BYTES struct tw_bytes binary = {0};
    struct tw_error error;
    ck_assert_int_lt(tw_config_load(content, "a.cfg", &binary, NULL, &error), 0);
    ck_assert_uint_eq(binary.size, 0);
    return tw_text("%s", error.text);
}

static const char *text_refusal(const char *text) {
    return refusal(tw_span_of_text(text));
}

static const char *repeated(const char *part, size_t count) {
    struct tw_bytes text = {0};
    for (size_t i = 0; i < count; i++)
        tw_bytes_append(&text, part, strlen(part));
    tw_bytes_append(&text, "", 1);
    return tw_test_keep(text.data);
}

static const char *const line_ends[] = {"\n", "\r\n", "\r"};

TW_TEST_ROWS(an_error_shows_the_place_the_line_and_the_nearest_name, TW_COUNT(line_ends)) {
    const char *end = line_ends[row];
    ck_assert_str_eq(text_refusal(tw_text("buffers {%s\tname: 'é' size_kib: 1%s}", end, end)),
                     "a.cfg:2:12: unknown field 'size_kib' in buffers; the nearest is 'size_kb'\n"
                     "   name: 'é' size_kib: 1\n"
                     "             ^");
}

static const struct {
    const char *text, *message;
} mistakes[] = {
    {"\xef\xbb\xbf"
     "bufers {}",
     "1:1: unknown field 'bufers' in the config; the nearest is 'buffers'"},
    {"data_sources { name: 'a' }", ", or move it into 'config'"},
    {"buffers { duration_ms: 1 }", ", or move it to the top level"},
    {"compression { deflate { fast: 1 } }", "in deflate; leave the block empty"},
    {"data_sources { config { heapprofd_cfg {} } }", "the nearest is 'heapprofd_config'"},
    {"buffers { fill_policy: ring_buffer }", "1:24: 'fill_policy' has no value 'ring_buffer'; "
                                             "the nearest is 'RING_BUFFER'"},
    {"buffers { fill_policy: 'DISCARD' }", "a name without quotes, such as DISCARD"},
    {"buffers { fill_policy: 3 }", "'fill_policy' has no value 3; use one such as DISCARD (2)"},
    {"duration_ms: 10s", "1:14: expected a whole number with no unit or quotes for "
                         "'duration_ms', but found '10s'"},
    {"duration_ms: \"10\"", "but found \"10\""},
    {"duration_ms: 1.5", "expected a whole number"},
    {"duration_ms: 09", "with no leading zero"},
    {"duration_ms: 0x", "expected a whole number"},
    {"duration_ms: 10,000", "1:17: expected the name of a field, but found '000'"},
    {"duration_ms:", "but the file ends"},
    {"duration_ms: 4294967296", "1:14: out of range: 'duration_ms' takes 0 to 4294967295"},
    {"duration_ms: -1", "1:14: out of range"},
    {"bugreport_score: 2147483648", "takes -2147483648 to 2147483647"},
    {"bugreport_score: -2147483649", "out of range"},
    {"trace_uuid_msb: 9223372036854775808", "out of range"},
    {"max_file_size_bytes: 18446744073709551616", "out of range"},
    {"trigger_config { triggers { skip_probability: 1e999 } }", "out of range"},
    {"trigger_config { triggers { skip_probability: half } }", "a number such as 0.5"},
    {"deferred_start: yes", "expected true or false for 'deferred_start'"},
    {"output_path: out", "expected a string in quotes for 'output_path'"},
    {"output_path: 'a\\d'", "1:16: this is not a valid escape"},
    {"output_path: '\\400'", "not a valid escape"},
    {"output_path: '\\u12'", "not a valid escape"},
    {"output_path: '\\ud83d'", "not a valid escape"},
    {"output_path: '\\U00110000'", "not a valid escape"},
    {"output_path: 'caf\xe9'", "save the file as UTF-8"},
    {"output_path: 'a\\", "1:14: this string is never closed"},
    {"output_path: \"a\nunique_session_name: \"b\"", "1:14: this string is never closed"},
    {"output_path: “a”", "unexpected character '“'; remove it, or put the value in plain quotes"},
    {"// why\nduration_ms: 1", "comments start with #"},
    {"duration_ms = 1", "write a field as `name: value`"},
    {"duration_ms: 1 duration_ms: 2", "1:16: 'duration_ms' is set twice"},
    {"compression {} compression {}", "'compression' is set twice"},
    {"trace_attributes { attribute { long_value: 1 string_value: '' } }",
     "'long_value' and 'string_value' exclude each other"},
    {"duration_ms: [1]", "takes one value, not a list"},
    {"activate_triggers: ['a' }", "expected ',' or ']'"},
    {"activate_triggers: ['a',", "but the file ends"},
    {"buffers: 1", "expected '{' to open the block 'buffers'"},
    {"buffers {\n size_kb: 1\n", "1:9: this block is never closed; add a '}'"},
    {"buffers < size_kb: 1 }", "expected '>' to close the block"},
    {"buffers {} }", "1:12: this closes no block"},
    {"data_sources { config { v8_config { a {", "1:39: this block is never closed"},
    {"# nothing\n", "a.cfg sets nothing"},
    {"", "a.cfg sets nothing"},
    {"\n\4\10\1", "nor a whole binary TraceConfig"},
    {"\30\1\22\2\10\1", "nor a whole binary TraceConfig"}, /* `config` as a number */
};

TW_TEST_ROWS(a_mistake_is_named, TW_COUNT(mistakes)) {
    TW_ASSERT_CONTAINS(text_refusal(mistakes[row].text), mistakes[row].message);
}

TW_TEST(utf16_is_named) {
    TW_ASSERT_CONTAINS(refusal(tw_span_of("\xff\xfe#\0\n\0", 6)), "UTF-8 rather than UTF-16");
}

TW_TEST(binary_is_refused_when_text_was_asked_for) {
    TW_AUTO_BYTES struct tw_bytes binary = {0};
    struct tw_error error;
    ck_assert_int_lt(tw_config_load_text(tw_encode("duration_ms: 1"), "a", &binary, NULL, &error),
                     0);
    TW_ASSERT_CONTAINS(error.text, "is a binary config");
}

TW_TEST(the_quoted_line_cannot_drive_a_terminal) {
    const char *message = text_refusal("output_path: '\x1b[2J' \x1b[2J");
    ck_assert_ptr_null(strchr(message, '\x1b'));
    TW_ASSERT_CONTAINS(message, "\n  output_path: '\\x1b[2J' \\x1b[2J\n"
                                "                         ^");
}

TW_TEST(a_long_line_is_shown_around_the_fault) {
    const char *padding = repeated("buffers{} ", 1000);
    const char *message = text_refusal(tw_text("%soops %s", padding, padding));
    TW_ASSERT_CONTAINS(message, "a.cfg:1:10001: unknown field 'oops'");
    const char *line = strchr(message, '\n'), *caret_line = strrchr(message, '\n');
    ck_assert_int_eq(strstr(line, "oops") - line, strchr(caret_line, '^') - caret_line);
}

static const char *nested(size_t depth) {
    return tw_text("data_sources { config { v8_config %s%s", repeated("{ a ", depth - 2),
                   repeated("}", depth));
}

TW_TEST(nesting_has_a_limit) {
    tw_encode(nested(TW_CONFIG_MAX_DEPTH));
    TW_ASSERT_CONTAINS(text_refusal(nested(TW_CONFIG_MAX_DEPTH + 1)), "nest more than 32 deep");
    TW_ASSERT_CONTAINS(text_refusal(nested(500000)), "nest more than 32 deep");
}

TW_TEST(text_has_a_size_limit) {
    const char *largest = tw_text("%-*s", TW_CONFIG_MAX_TEXT_BYTES, "duration_ms: 1");
    tw_encode(largest);
    TW_ASSERT_CONTAINS(text_refusal(tw_text("%s ", largest)), "larger than the 4 MiB");
}

TW_TEST(the_largest_config_fits_a_frame_and_one_byte_more_is_refused) {
    const char *path = repeated("x", TW_CONFIG_MAX_BINARY_BYTES - 5);
    const struct tw_span largest = tw_encode(tw_text("output_path: '%s'", path));
    ck_assert_uint_eq(largest.size, TW_CONFIG_MAX_BINARY_BYTES);
    TW_AUTO_BYTES struct tw_bytes request = {0};
    tw_wire_put_bytes(&request, 1, largest);
    ck_assert_uint_le(request.size, TW_FRAME_MAX_PAYLOAD);

    TW_ASSERT_CONTAINS(text_refusal(tw_text("output_path: '%sx'", path)), "in binary form");
    TW_ASSERT_CONTAINS(text_refusal(repeated("\30\1", TW_CONFIG_MAX_BINARY_BYTES / 2 + 1)),
                       "in binary form");
}
