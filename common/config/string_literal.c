#include "common/config/string_literal.h"

#include "common/text/text.h"

static const char escape_letters[] = "abfnrtv\\'\"?";
static const char escape_values[] = "\a\b\f\n\r\t\v\\'\"?";

enum {
    HIGH_SURROGATES = 0xd800,
    LOW_SURROGATES = 0xdc00,
    SURROGATES_END = 0xe000,
    MAX_CODE_POINT = 0x10ffff,
};

/* Returns how many digits it took. The closing quote is no digit, so it stays inside the token. */
static int take_digits(const uint8_t **at, unsigned base, int most, uint32_t *value) {
    static const char digits[] = "0123456789abcdef";
    int count = 0;
    for (*value = 0; count < most; count++, (*at)++) {
        const char *digit = memchr(digits, **at >= 'A' ? **at | 0x20 : **at, base);
        if (!digit)
            break;
        *value = *value * base + (uint32_t)(digit - digits);
    }
    return count;
}

static void append_byte(struct tw_bytes *out, uint32_t value) {
    const uint8_t byte = (uint8_t)value;
    tw_bytes_append(out, &byte, 1);
}

static void append_utf8(struct tw_bytes *out, uint32_t code) {
    static const uint8_t lead[] = {0x00, 0xc0, 0xe0, 0xf0};
    const int n_trailing = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    append_byte(out, lead[n_trailing] | code >> 6 * n_trailing);
    for (int i = n_trailing - 1; i >= 0; i--)
        append_byte(out, 0x80 | (code >> 6 * i & 0x3f));
}

/* The readers of escapes return the end of the escape, or NULL if it is not one. */
static const uint8_t *read_code_point(const uint8_t *at, int n_digits, struct tw_bytes *out) {
    uint32_t code, low;
    if (take_digits(&at, 16, n_digits, &code) != n_digits)
        return NULL;
    if (code >= HIGH_SURROGATES && code < LOW_SURROGATES && at[0] == '\\' && at[1] == 'u') {
        at += 2;
        if (take_digits(&at, 16, 4, &low) != 4 || low < LOW_SURROGATES || low >= SURROGATES_END)
            return NULL;
        code = 0x10000 + ((code - HIGH_SURROGATES) << 10) + (low - LOW_SURROGATES);
    }
    if (code > MAX_CODE_POINT || (code >= HIGH_SURROGATES && code < SURROGATES_END))
        return NULL;
    append_utf8(out, code);
    return at;
}

static const uint8_t *read_byte(const uint8_t *at, unsigned base, int most, struct tw_bytes *out) {
    uint32_t value;
    if (take_digits(&at, base, most, &value) == 0 || value > UINT8_MAX)
        return NULL;
    append_byte(out, value);
    return at;
}

static const uint8_t *read_escape(const uint8_t *at, struct tw_bytes *out) {
    const char *letter = memchr(escape_letters, *at, sizeof escape_letters - 1);
    if (letter) {
        tw_bytes_append(out, &escape_values[letter - escape_letters], 1);
        return at + 1;
    }
    if (*at == 'u' || *at == 'U')
        return read_code_point(at + 1, *at == 'u' ? 4 : 8, out);
    if (*at == 'x' || *at == 'X')
        return read_byte(at + 1, 16, 2, out);
    return read_byte(at, 8, 3, out);
}

int tw_string_literal_read(const struct tw_lexer *lexer, struct tw_bytes *out) {
    const struct tw_span token = lexer->token.text;
    const uint8_t *closing_quote = token.data + token.size - 1;
    for (const uint8_t *at = token.data + 1, *next; at < closing_quote; at = next) {
        if (*at == '\\') {
            next = read_escape(at + 1, out);
        } else if (*at == '\r') { /* the value must not depend on how the file was saved */
            append_byte(out, '\n');
            next = at + (at[1] == '\n' ? 2 : 1);
        } else {
            append_byte(out, *at);
            next = at + 1;
        }
        if (!next)
            return tw_lexer_fail(lexer, at,
                                 "this is not a valid escape; for a backslash, write \\\\");
    }
    return 0;
}

void tw_string_literal_write(struct tw_bytes *out, struct tw_span value) {
    static const char *const escapes[] = {
        ['\t'] = "\\t", ['\n'] = "\\n", ['"'] = "\\\"", ['\\'] = "\\\\"};
    tw_bytes_printf(out, "\"");
    size_t plain_from = 0;
    for (size_t i = 0; i < value.size; i++) {
        const char *escape = value.data[i] < TW_COUNT(escapes) ? escapes[value.data[i]] : NULL;
        if (!escape)
            continue;
        tw_text_append_printable(out, tw_span_of(value.data + plain_from, i - plain_from));
        tw_bytes_printf(out, "%s", escape);
        plain_from = i + 1;
    }
    tw_text_append_printable(out, tw_span_of(value.data + plain_from, value.size - plain_from));
    tw_bytes_printf(out, "\"");
}
