#include "common/config/scalar.h"

#include <errno.h>
#include <float.h>
#include <inttypes.h>
#include <locale.h>
#include <stdio.h>

#include "common/config/string_literal.h"
#include "common/text/suggest.h"
#include "common/text/text.h"
#include "common/wire/writer.h"

static const struct {
    int64_t min;
    uint64_t max;
} ranges[] = {
    [TW_SCHEMA_INT32] = {INT32_MIN, INT32_MAX}, [TW_SCHEMA_INT64] = {INT64_MIN, INT64_MAX},
    [TW_SCHEMA_UINT32] = {0, UINT32_MAX},       [TW_SCHEMA_UINT64] = {0, UINT64_MAX},
    [TW_SCHEMA_ENUM] = {INT32_MIN, INT32_MAX},
};

/* The host's locale may have a decimal comma. Enter returns the locale to go back to. */
static locale_t enter_c_locale(void) {
    return uselocale(newlocale(LC_ALL_MASK, "C", (locale_t)0));
}

static void leave_c_locale(locale_t previous) {
    const locale_t ours = uselocale(previous);
    if (ours != previous)
        freelocale(ours);
}

/* The parsers of single tokens leave the lexer at that token. */
static int parse_bool(const struct tw_lexer *lexer, const struct tw_schema_field *field,
                      uint64_t *value) {
    static const char *const spellings[] = {"false", "true", "False", "True", "f", "t", "0", "1"};
    for (size_t i = 0; i < TW_COUNT(spellings); i++) {
        if (tw_span_is(lexer->token.text, spellings[i])) {
            *value = i % 2;
            return 0;
        }
    }
    return tw_lexer_expected(lexer, "true or false for '%s'", field->name);
}

static int parse_integer(struct tw_lexer *lexer, const struct tw_schema_field *field,
                         uint64_t *value) {
    const uint8_t *start = lexer->token.text.data;
    const bool is_negative = tw_lexer_is_at(lexer, '-');
    const int rc = tw_lexer_skip_optional(lexer, "-");
    if (rc < 0)
        return rc;
    TW_AUTO_FREE char *digits = tw_span_to_text(lexer->token.text);
    if (!digits)
        return tw_error_no_memory(lexer->error);
    char *end;
    errno = 0;
    const uint64_t magnitude = strtoull(digits, &end, 0);
    const bool is_octal = digits[0] == '0' && digits[1] >= '0' && digits[1] <= '9';
    if (lexer->token.kind != TW_TOKEN_NUMBER || *end)
        return tw_lexer_expected(lexer, "a whole number with no %s for '%s'",
                                 is_octal ? "leading zero" : "unit or quotes", field->name);

    const int64_t min = ranges[field->type].min;
    const uint64_t max = ranges[field->type].max;
    if (errno == ERANGE || magnitude > (is_negative ? -(uint64_t)min : max))
        return tw_lexer_fail(lexer, start, "out of range: '%s' takes %" PRId64 " to %" PRIu64,
                             field->name, min, max);
    if (is_octal && magnitude >= 8)
        tw_lexer_warn(lexer, "%.32s is octal for %" PRIu64 "; drop the leading zero for decimal",
                      digits, magnitude);
    *value = is_negative ? -magnitude : magnitude;
    return 0;
}

static int parse_enum_number(struct tw_lexer *lexer, const struct tw_schema_field *field,
                             uint64_t *value) {
    const uint8_t *start = lexer->token.text.data;
    const int rc = parse_integer(lexer, field, value);
    if (rc < 0 || tw_schema_constant_name(field->enumeration, (int64_t)*value))
        return rc;
    const struct tw_schema_constant *last =
        &field->enumeration->constants[field->enumeration->n_constants - 1];
    return tw_lexer_fail(lexer, start, "'%s' has no value %" PRId64 "; use one such as %s (%d)",
                         field->name, (int64_t)*value, last->name, last->number);
}

static int parse_enum(struct tw_lexer *lexer, const struct tw_schema_field *field,
                      uint64_t *value) {
    if (lexer->token.kind == TW_TOKEN_NUMBER || tw_lexer_is_at(lexer, '-'))
        return parse_enum_number(lexer, field, value);
    const struct tw_schema_enum *enumeration = field->enumeration;
    const struct tw_span typed = lexer->token.text;
    for (size_t i = 0; i < enumeration->n_constants; i++) {
        if (tw_span_is(typed, enumeration->constants[i].name)) {
            *value = (uint64_t)(int64_t)enumeration->constants[i].number;
            return 0;
        }
    }
    struct tw_suggestion nearest = tw_suggestion_for(typed);
    for (size_t i = 0; i < enumeration->n_constants; i++)
        tw_suggestion_offer(&nearest, tw_span_of_text(enumeration->constants[i].name));
    if (lexer->token.kind != TW_TOKEN_WORD)
        return tw_lexer_expected(lexer, "a name without quotes, such as %.*s, for '%s'",
                                 TW_SPAN_FORMAT(nearest.best), field->name);
    return tw_lexer_fail(lexer, typed.data, "'%s' has no value '%s'; the nearest is '%.*s'",
                         field->name, tw_printable(typed).text, TW_SPAN_FORMAT(nearest.best));
}

static int parse_double(struct tw_lexer *lexer, const struct tw_schema_field *field,
                        uint64_t *bits) {
    const bool is_negative = tw_lexer_is_at(lexer, '-');
    const int rc = tw_lexer_skip_optional(lexer, "-");
    if (rc < 0)
        return rc;
    TW_AUTO_FREE char *text = tw_span_to_text(lexer->token.text);
    if (!text)
        return tw_error_no_memory(lexer->error);
    const locale_t previous = enter_c_locale();
    char *end;
    errno = 0;
    double value = strtod(text, &end); /* which also reads inf, infinity and nan */
    const bool overflows = errno == ERANGE && value > DBL_MAX;
    leave_c_locale(previous);
    if (end == text || (*end && strcasecmp(end, "f") != 0))
        return tw_lexer_expected(lexer, "a number such as 0.5 for '%s'", field->name);
    if (overflows)
        return tw_lexer_fail(lexer, lexer->token.text.data, "out of range: '%s' takes up to %g",
                             field->name, DBL_MAX);
    value = is_negative ? -value : value;
    memcpy(bits, &value, sizeof value);
    return 0;
}

static void put_fixed64(struct tw_bytes *out, uint32_t field, uint64_t bits) {
    uint8_t tag[TW_VARINT_MAX_BYTES];
    tw_bytes_append(out, tag, (size_t)(tw_varint_write(tag, TW_TAG(field, TW_WIRE_FIXED64)) - tag));
    const uint64_t little_endian = htole64(bits);
    tw_bytes_append(out, &little_endian, sizeof little_endian);
}

static bool is_utf8(struct tw_span text) {
    TW_AUTO_BYTES struct tw_bytes repaired = {0};
    tw_text_append_utf8(&repaired, text);
    return repaired.size <= text.size;
}

/* Strings next to one another are one value. */
static int parse_string(struct tw_lexer *lexer, const struct tw_schema_field *field,
                        struct tw_bytes *out) {
    if (lexer->token.kind != TW_TOKEN_STRING)
        return tw_lexer_expected(lexer, "a string in quotes for '%s'", field->name);
    const size_t begun = tw_wire_begin(out, field->number);
    int rc = 0;
    while (rc == 0 && lexer->token.kind == TW_TOKEN_STRING) {
        if (!is_utf8(lexer->token.text))
            return tw_lexer_fail(lexer, lexer->token.text.data,
                                 "this string is not UTF-8; save the file as UTF-8, or write "
                                 "such bytes as \\xNN");
        rc = tw_string_literal_read(lexer, out);
        if (rc == 0)
            rc = tw_lexer_advance(lexer);
    }
    tw_wire_end(out, begun);
    return rc;
}

int tw_scalar_parse(struct tw_lexer *lexer, const struct tw_schema_field *field,
                    struct tw_bytes *out) {
    uint64_t value = 0;
    int rc;
    switch (field->type) {
    case TW_SCHEMA_STRING:
    case TW_SCHEMA_BYTES:
        return parse_string(lexer, field, out);
    case TW_SCHEMA_BOOL:
        rc = parse_bool(lexer, field, &value);
        break;
    case TW_SCHEMA_ENUM:
        rc = parse_enum(lexer, field, &value);
        break;
    case TW_SCHEMA_DOUBLE:
        rc = parse_double(lexer, field, &value);
        break;
    default:
        rc = parse_integer(lexer, field, &value);
    }
    if (rc < 0)
        return rc;
    if (field->type == TW_SCHEMA_DOUBLE)
        put_fixed64(out, field->number, value);
    else
        tw_wire_put_varint(out, field->number, value);
    return tw_lexer_advance(lexer);
}

/* 0.1 stays 0.1, and a value that needs every digit gets them. */
static void print_double(struct tw_bytes *out, uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    const locale_t previous = enter_c_locale();
    char brief[32];
    snprintf(brief, sizeof brief, "%.*g", DBL_DIG, value);
    tw_bytes_printf(out, "%.*g", strtod(brief, NULL) == value ? DBL_DIG : DBL_DECIMAL_DIG, value);
    leave_c_locale(previous);
}

static void print_enum(struct tw_bytes *out, const struct tw_schema_enum *enumeration,
                       int32_t number) {
    const char *name = tw_schema_constant_name(enumeration, number);
    if (name)
        tw_bytes_printf(out, "%s", name);
    else
        tw_bytes_printf(out, "%" PRId32, number);
}

void tw_scalar_print(struct tw_bytes *out, const struct tw_schema_field *field,
                     const struct tw_wire_field *encoded) {
    switch (field->type) {
    case TW_SCHEMA_BOOL:
        tw_bytes_printf(out, "%s", encoded->value ? "true" : "false");
        break;
    case TW_SCHEMA_INT32:
        tw_bytes_printf(out, "%" PRId32, (int32_t)encoded->value);
        break;
    case TW_SCHEMA_INT64:
        tw_bytes_printf(out, "%" PRId64, (int64_t)encoded->value);
        break;
    case TW_SCHEMA_UINT32:
        tw_bytes_printf(out, "%" PRIu32, (uint32_t)encoded->value);
        break;
    case TW_SCHEMA_UINT64:
        tw_bytes_printf(out, "%" PRIu64, encoded->value);
        break;
    case TW_SCHEMA_ENUM:
        print_enum(out, field->enumeration, (int32_t)encoded->value);
        break;
    case TW_SCHEMA_DOUBLE:
        print_double(out, encoded->value);
        break;
    default:
        tw_string_literal_write(out, encoded->bytes);
    }
}
