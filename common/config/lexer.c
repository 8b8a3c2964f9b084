#include "common/config/lexer.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "common/text/text.h"

enum {
    SENTENCE_BYTES = 512,
    QUOTED_LINE_BYTES = 160, /* of a longer line, an error shows the part around the fault */
};

static const char byte_order_mark[] = "\xef\xbb\xbf";
static const char no_break_space[] = "\xc2\xa0"; /* comes with text pasted from a web page */

static const uint8_t *end_of(struct tw_span span) {
    return span.data + span.size;
}

static bool is_one_of(uint8_t byte, const char *set) {
    return byte != 0 && strchr(set, byte);
}

static bool is_digit(uint8_t byte) {
    return byte >= '0' && byte <= '9';
}

static bool is_word_byte(uint8_t byte) {
    const int lower = byte | 0x20;
    return (lower >= 'a' && lower <= 'z') || byte == '_' || is_digit(byte);
}

static bool is_line_end(uint8_t byte) {
    return byte == '\n' || byte == '\r';
}

static bool continues_character(uint8_t byte) {
    return (byte & 0xc0) == 0x80;
}

static bool starts_with(const uint8_t *at, const uint8_t *end, const char *prefix) {
    const size_t length = strlen(prefix);
    return length <= (size_t)(end - at) && memcmp(at, prefix, length) == 0;
}

/* LF, CRLF and a lone CR each end one line. */
static unsigned count_line_ends(const uint8_t *at, const uint8_t *end) {
    unsigned count = 0;
    for (; at < end; at++)
        count += is_line_end(*at) && !starts_with(at, end, "\r\n");
    return count;
}

static int count_characters(const uint8_t *at, const uint8_t *end) {
    int count = 0;
    for (; at < end; at++)
        count += !continues_character(*at);
    return count;
}

static const uint8_t *line_end_from(const uint8_t *at, const uint8_t *end) {
    while (at < end && !is_line_end(*at))
        at++;
    return at;
}

/* Tabs become spaces, so that the caret lines up. */
static void append_source(struct tw_bytes *out, const uint8_t *at, const uint8_t *end) {
    for (const uint8_t *tab; (tab = memchr(at, '\t', (size_t)(end - at))); at = tab + 1) {
        tw_text_append_printable(out, tw_span_of(at, (size_t)(tab - at)));
        tw_bytes_append(out, " ", 1);
    }
    tw_text_append_printable(out, tw_span_of(at, (size_t)(end - at)));
}

static void quote_line(struct tw_bytes *out, const uint8_t *start, const uint8_t *at,
                       const uint8_t *end) {
    const uint8_t *from = start, *to = end;
    if (end - start > QUOTED_LINE_BYTES) {
        from = at - TW_MIN(at - start, QUOTED_LINE_BYTES / 2);
        to = at + TW_MIN(end - at, QUOTED_LINE_BYTES / 2);
    }
    tw_bytes_printf(out, "  %s", from > start ? "..." : "");
    append_source(out, from, at);
    const int indent = out->failed ? 0 : count_characters(out->data, out->data + out->size);
    append_source(out, at, to);
    tw_bytes_printf(out, "%s\n%*s^", to < end ? "..." : "", indent, "");
}

int tw_lexer_fail(const struct tw_lexer *lexer, const uint8_t *at, const char *format, ...) {
    char sentence[SENTENCE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(sentence, sizeof sentence, format, arguments);
    va_end(arguments);

    const uint8_t *start = at;
    while (start > lexer->source.data && !is_line_end(start[-1]))
        start--;
    TW_AUTO_BYTES struct tw_bytes quoted = {0};
    quote_line(&quoted, start, at, line_end_from(at, end_of(lexer->source)));
    tw_error_set(lexer->error, -EINVAL, "%s:%u:%d: %s\n%.*s", lexer->name,
                 count_line_ends(lexer->source.data, start) + 1, count_characters(start, at) + 1,
                 sentence, TW_SPAN_FORMAT(tw_bytes_span(&quoted)));
    return -EINVAL;
}

int tw_lexer_expected(const struct tw_lexer *lexer, const char *format, ...) {
    char wanted[SENTENCE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(wanted, sizeof wanted, format, arguments);
    va_end(arguments);

    const struct tw_span found = lexer->token.text;
    if (lexer->token.kind == TW_TOKEN_END)
        return tw_lexer_fail(lexer, found.data, "expected %s, but the file ends", wanted);
    const char *quote = lexer->token.kind == TW_TOKEN_STRING ? "" : "'";
    return tw_lexer_fail(lexer, found.data, "expected %s, but found %s%s%s", wanted, quote,
                         tw_printable(found).text, quote);
}

void tw_lexer_warn(const struct tw_lexer *lexer, const char *format, ...) {
    if (!lexer->warnings)
        return;
    char sentence[SENTENCE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(sentence, sizeof sentence, format, arguments);
    va_end(arguments);
    tw_bytes_printf(lexer->warnings, "%s:%u: %s\n", lexer->name, lexer->line, sentence);
}

static const uint8_t *skip_blanks(const uint8_t *at, const uint8_t *end) {
    while (at < end) {
        if (is_one_of(*at, " \t\n\v\f\r"))
            at++;
        else if (*at == '#')
            at = line_end_from(at, end);
        else if (starts_with(at, end, no_break_space))
            at += strlen(no_break_space);
        else if (starts_with(at, end, byte_order_mark)) /* from files joined together */
            at += strlen(byte_order_mark);
        else
            break;
    }
    return at;
}

static const uint8_t *scan_word(const uint8_t *at, const uint8_t *end) {
    while (at < end && is_word_byte(*at))
        at++;
    return at;
}

static const uint8_t *scan_number(const uint8_t *at, const uint8_t *end) {
    for (at++; at < end; at++) {
        const bool is_exponent_sign = is_one_of(*at, "+-") && is_one_of(at[-1], "eE");
        if (!is_word_byte(*at) && *at != '.' && !is_exponent_sign)
            break;
    }
    return at;
}

/* NULL if the string is never closed. Perfetto lets one span lines, which suits Chrome's JSON.
 * But a quote on a later line with text right behind it opens another string instead. */
static const uint8_t *scan_string(const uint8_t *at, const uint8_t *end) {
    const uint8_t quote = *at++;
    bool spans_lines = false;
    for (; at < end && *at != quote; at++) {
        spans_lines |= is_line_end(*at);
        if (*at == '\\' && at + 1 < end)
            at++;
    }
    if (at == end)
        return NULL;
    at++;
    return !spans_lines || at == end || is_one_of(*at, " \t\r\n#,;}>]") ? at : NULL;
}

static int refuse_character(const struct tw_lexer *lexer, const uint8_t *at) {
    const uint8_t *end = end_of(lexer->source), *after = at + 1;
    while (after < end && continues_character(*after))
        after++;
    const char *remedy = "remove it, or put the value in plain quotes (\")";
    if (starts_with(at, end, "//") || starts_with(at, end, "/*"))
        remedy = "comments start with #";
    else if (*at == '=')
        remedy = "write a field as `name: value`";
    return tw_lexer_fail(lexer, at, "unexpected character '%s'; %s",
                         tw_printable(tw_span_of(at, (size_t)(after - at))).text, remedy);
}

int tw_lexer_advance(struct tw_lexer *lexer) {
    const uint8_t *end = end_of(lexer->source);
    const uint8_t *at = skip_blanks(end_of(lexer->token.text), end);
    const uint8_t *after = at;
    enum tw_token_kind kind;
    if (at == end) {
        kind = TW_TOKEN_END;
    } else if (is_digit(*at) || (*at == '.' && at + 1 < end && is_digit(at[1]))) {
        kind = TW_TOKEN_NUMBER;
        after = scan_number(at, end);
    } else if (is_word_byte(*at)) {
        kind = TW_TOKEN_WORD;
        after = scan_word(at, end);
    } else if (is_one_of(*at, "\"'")) {
        kind = TW_TOKEN_STRING;
        after = scan_string(at, end);
        if (!after)
            return tw_lexer_fail(lexer, at, "this string is never closed; end it with %c", *at);
    } else if (is_one_of(*at, "{}<>[]:,;-")) {
        kind = TW_TOKEN_SYMBOL;
        after++;
    } else {
        return refuse_character(lexer, at);
    }
    lexer->line += count_line_ends(lexer->token.text.data, at);
    lexer->token = (struct tw_token){kind, tw_span_of(at, (size_t)(after - at))};
    return 0;
}

int tw_lexer_start(struct tw_lexer *lexer) {
    const uint8_t *at = lexer->source.data, *end = end_of(lexer->source);
    if (starts_with(at, end, byte_order_mark)) /* it takes up no column */
        at += strlen(byte_order_mark);
    lexer->source = tw_span_of(at, (size_t)(end - at));
    lexer->token.text = tw_span_of(at, 0);
    lexer->line = 1;
    return tw_lexer_advance(lexer);
}

int tw_lexer_skip_optional(struct tw_lexer *lexer, const char *symbols) {
    const bool is_there =
        lexer->token.kind == TW_TOKEN_SYMBOL && is_one_of(lexer->token.text.data[0], symbols);
    return is_there ? tw_lexer_advance(lexer) : 0;
}
