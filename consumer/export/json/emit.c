#include "consumer/export/json/emit.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "common/text/text.h"
#include "consumer/export/details.h"

void tw_emit_digits(struct tw_bytes *out, uint64_t number, size_t min_digits) {
    char digits[20];
    size_t count = 0;
    for (; number > 0 || count < min_digits; number /= 10)
        digits[sizeof digits - ++count] = (char)('0' + number % 10);
    tw_bytes_append(out, digits + sizeof digits - count, count);
}

static uint64_t emit_sign(struct tw_bytes *out, int64_t number) {
    if (number >= 0)
        return (uint64_t)number;
    tw_emit(out, "-");
    return -(uint64_t)number;
}

void tw_emit_integer(struct tw_bytes *out, int64_t number) {
    tw_emit_digits(out, emit_sign(out, number), 1);
}

void tw_emit_microseconds(struct tw_bytes *out, uint64_t ns) {
    ns = emit_sign(out, (int64_t)ns);
    tw_emit_digits(out, ns / 1000, 1);
    tw_emit(out, ".");
    tw_emit_digits(out, ns % 1000, 3);
}

/* So that 0.1 is not written 0.10000000000000001, and every value still reads back exactly. */
static void emit_finite(struct tw_bytes *out, double value) {
    char text[32];
    snprintf(text, sizeof text, "%.*g", DBL_DIG, value);
    if (strtod(text, NULL) != value)
        snprintf(text, sizeof text, "%.*g", DBL_DECIMAL_DIG, value);
    tw_emit(out, text);
}

/* JSON has no number for what is not finite. */
void tw_emit_real(struct tw_bytes *out, double value) {
    if (isnan(value))
        tw_emit(out, "\"NaN\"");
    else if (isinf(value))
        tw_emit(out, value < 0 ? "\"-Infinity\"" : "\"Infinity\"");
    else
        emit_finite(out, value);
}

/* Also escapes what would end a script element, or drive a terminal. */
static bool is_plain(uint8_t byte) {
    return byte >= ' ' && byte < 0x7f && byte != '"' && byte != '\\' && byte != '<';
}

static void emit_escaped(struct tw_bytes *out, struct tw_span raw) {
    TW_AUTO_BYTES struct tw_bytes utf8 = {0};
    tw_text_append_utf8(&utf8, raw);
    out->failed |= utf8.failed;
    for (size_t i = 0; i < utf8.size && !out->failed; i++) {
        const uint8_t *at = utf8.data + i;
        if (at[0] == 0xc2 && at[1] < 0xa0)
            tw_bytes_printf(out, "\\u%04x", utf8.data[++i]);
        else if (*at == '"' || *at == '\\')
            tw_bytes_printf(out, "\\%c", *at);
        else if (*at < 0x80 && !is_plain(*at))
            tw_bytes_printf(out, "\\u%04x", *at);
        else
            tw_bytes_append(out, at, 1);
    }
}

void tw_emit_characters(struct tw_bytes *out, struct tw_span raw) {
    for (size_t i = 0; i < raw.size; i++) {
        if (!is_plain(raw.data[i])) {
            emit_escaped(out, raw);
            return;
        }
    }
    tw_bytes_append(out, raw.data, raw.size);
}

void tw_emit_string(struct tw_bytes *out, struct tw_span raw) {
    tw_emit(out, "\"");
    tw_emit_characters(out, raw);
    tw_emit(out, "\"");
}

/* NOLINTBEGIN(misc-no-recursion): bounded by TW_MAX_ARGUMENT_DEPTH */
static void emit_value(struct tw_bytes *out, const struct tw_argument *argument) {
    const bool is_object = argument->kind == TW_ARGUMENT_OBJECT;
    switch (argument->kind) {
    case TW_ARGUMENT_NULL:
        tw_emit(out, "null");
        break;
    case TW_ARGUMENT_BOOL:
        tw_emit(out, argument->bits ? "true" : "false");
        break;
    case TW_ARGUMENT_INT:
        tw_emit_integer(out, (int64_t)argument->bits);
        break;
    case TW_ARGUMENT_UINT:
        tw_emit_digits(out, argument->bits, 1);
        break;
    case TW_ARGUMENT_POINTER:
        tw_bytes_printf(out, "\"0x%" PRIx64 "\"", argument->bits);
        break;
    case TW_ARGUMENT_REAL:
        tw_emit_real(out, argument->real);
        break;
    case TW_ARGUMENT_TEXT:
        tw_emit_string(out, argument->content);
        break;
    case TW_ARGUMENT_OBJECT:
    case TW_ARGUMENT_ARRAY:
        tw_emit(out, is_object ? "{" : "[");
        tw_emit_arguments(out, argument->content, is_object, &(const char *){""});
        tw_emit(out, is_object ? "}" : "]");
        break;
    }
}

void tw_emit_arguments(struct tw_bytes *out, struct tw_span encoded, bool has_keys,
                       const char **separator) {
    struct tw_wire_reader reader = tw_wire_reader_of(encoded);
    for (struct tw_argument argument; tw_argument_next(&reader, &argument); *separator = ",") {
        tw_emit(out, *separator);
        if (has_keys) {
            tw_emit_string(out, argument.name);
            tw_emit(out, ":");
        }
        emit_value(out, &argument);
    }
}
/* NOLINTEND(misc-no-recursion) */
