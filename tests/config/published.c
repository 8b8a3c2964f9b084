/* Configs that people have published. TW_TEST_CONFIGS names a folder that holds each NAME.pbtxt
 * beside NAME.pb, the bytes that protoc makes of it with Perfetto's own schema. */
#include <glob.h>

#include "common/config/schema.h"
#include "common/wire/writer.h"
#include "tests/config/helpers.h"

/* A way to save a file: what stands for each line end and space outside strings. */
static const struct layout {
    const char *start, *line_end, *space;
    bool is_minified; /* no comments, and blanks only between two words */
} layouts[] = {
    {"", "\n", " ", false},
    {"", "\r\n", " ", false},
    {"", "\r", " ", false},
    {"\n\n", "\n", "\t", false},
    {"\xef\xbb\xbf", "\r\n", " ", false},
    {"", "  \n\n", "   ", false},
    {"", "", "", true},
};

static bool is_word_character(char character) {
    return character && !strchr(" \t\r\n{}<>[]:,;\"'#", character);
}

static size_t string_length(const char *at) {
    size_t length = 1;
    while (at[length] != at[0])
        length += at[length] == '\\' ? 2 : 1;
    return length + 1;
}

static struct tw_span saved_as(const char *text, const struct layout *layout) {
    struct tw_bytes out = {0};
    tw_bytes_printf(&out, "%s", layout->start);
    for (size_t length; *text; text += length) {
        length = *text == '#'           ? strcspn(text, "\n")
                 : strchr("\"'", *text) ? string_length(text)
                                        : 1;
        const bool is_blank = strchr(" \t\r\n#", *text);
        if (layout->is_minified && is_blank) {
            if (out.size && is_word_character((char)out.data[out.size - 1]) &&
                is_word_character(text[length]))
                tw_bytes_append(&out, " ", 1);
        } else if (*text == '\n' || *text == ' ') {
            tw_bytes_printf(&out, "%s", *text == ' ' ? layout->space : layout->line_end);
        } else {
            tw_bytes_append(&out, text, length);
        }
    }
    return tw_span_of(tw_test_keep(out.data), out.size);
}

/* Copies a message without its undeclared blocks, and returns how many there were. */
static size_t strip(const struct tw_schema_message *type, struct tw_span encoded,
                    struct tw_bytes *out) {
    size_t n_stripped = 0;
    struct tw_wire_reader reader = tw_wire_reader_of(encoded);
    const uint8_t *start = reader.at;
    for (struct tw_wire_field each; tw_wire_next(&reader, &each); start = reader.at) {
        const struct tw_schema_field *field = tw_schema_field_numbered(type, each.number);
        ck_assert_msg(field, "the schema lacks field %u", each.number);
        if (field->type == TW_SCHEMA_UNDECLARED) {
            n_stripped++;
        } else if (field->type == TW_SCHEMA_MESSAGE) {
            const size_t begun = tw_wire_begin(out, each.number);
            n_stripped += strip(field->message, each.bytes, out);
            tw_wire_end(out, begun);
        } else {
            tw_bytes_append(out, start, (size_t)(reader.at - start));
        }
    }
    return n_stripped;
}

static size_t count_lines(const char *text) {
    size_t count = 0;
    for (; *text; text++)
        count += *text == '\n';
    return count;
}

static void check_config(const char *binary_path, const struct layout *layout) {
    const struct tw_span binary = tw_read_span(binary_path);
    TW_ASSERT_SAME_CONFIG(tw_load(binary).binary, binary);

    TW_AUTO_BYTES struct tw_bytes expected = {0};
    const size_t n_skipped = strip(tw_schema_trace_config, binary, &expected);
    const char *text = tw_read_file(tw_text("%stxt", binary_path), NULL);
    const struct tw_loaded loaded = tw_load(saved_as(text, layout));
    ck_assert_msg(tw_span_equal(loaded.binary, tw_bytes_span(&expected)), "differs from %s",
                  binary_path);
    ck_assert_uint_eq(count_lines(loaded.warnings), n_skipped);
    TW_ASSERT_SAME_CONFIG(tw_encode(tw_print(binary)), loaded.binary);
}

TW_TEST_ROWS(each_gives_its_bytes_however_it_is_saved, TW_COUNT(layouts)) {
    const char *folder = getenv("TW_TEST_CONFIGS");
    if (!folder)
        tw_test_skip("published configs (TW_TEST_CONFIGS)");
    TW_AUTO(globfree) glob_t found = {0};
    ck_assert_msg(glob(tw_text("%s/*.pb", folder), 0, NULL, &found) == 0, "no .pb in %s", folder);
    for (size_t i = 0; i < found.gl_pathc; i++)
        check_config(found.gl_pathv[i], &layouts[row]);
}
