#include "producer/sdk/console/format.h"

#include <math.h>

enum {
    THOUSAND = 1000,
    MILLION = 1000000,
    MAX_DIGITS = 20,
};

void tw_put_text(struct tw_bytes *out, const char *text) {
    tw_bytes_append(out, text, strlen(text));
}

void tw_put_digits(struct tw_bytes *out, uint64_t value, unsigned base, unsigned min_digits) {
    char digits[MAX_DIGITS];
    size_t count = 0;
    for (; value > 0 || count < min_digits; value /= base)
        digits[MAX_DIGITS - ++count] = "0123456789abcdef"[value % base];
    tw_bytes_append(out, digits + MAX_DIGITS - count, count);
}

void tw_put_int(struct tw_bytes *out, int64_t value) {
    tw_put_text(out, value < 0 ? "-" : "");
    tw_put_digits(out, value < 0 ? -(uint64_t)value : (uint64_t)value, 10, 1);
}

static void put_decimal(struct tw_bytes *out, uint64_t whole, uint64_t fraction, unsigned places) {
    tw_put_digits(out, whole, 10, 1);
    tw_put_text(out, ".");
    tw_put_digits(out, fraction, 10, places);
}

static void put_rounded(struct tw_bytes *out, double magnitude) {
    const uint64_t millionths = (uint64_t)(magnitude * MILLION + 0.5);
    uint64_t fraction = millionths % MILLION;
    unsigned places = 6;
    for (; places > 1 && fraction % 10 == 0; places--)
        fraction /= 10;
    put_decimal(out, millionths / MILLION, fraction, places);
}

static void put_scientific(struct tw_bytes *out, double magnitude) {
    int exponent = 0;
    for (; magnitude < 1; exponent--)
        magnitude *= 10;
    for (; magnitude >= 9.9999995; exponent++) /* what would be rounded to 10 */
        magnitude /= 10;
    put_rounded(out, magnitude);
    tw_put_text(out, "e");
    tw_put_int(out, exponent);
}

void tw_put_double(struct tw_bytes *out, double value) {
    const double magnitude = fabs(value);
    tw_put_text(out, value < 0 ? "-" : "");
    if (!isfinite(value))
        tw_put_text(out, isnan(value) ? "nan" : "inf");
    else if (magnitude >= 1e9 || (magnitude > 0 && magnitude < 1e-3))
        put_scientific(out, magnitude);
    else
        put_rounded(out, magnitude);
}

void tw_put_seconds(struct tw_bytes *out, uint64_t ns) {
    put_decimal(out, ns / THOUSAND / MILLION, ns / THOUSAND % MILLION, 6);
}

void tw_put_duration(struct tw_bytes *out, uint64_t ns) {
    static const char units[][4] = {" us", " ms", " s"};
    uint64_t thousandths = ns;
    size_t unit = 0;
    for (; thousandths >= MILLION && unit + 1 < TW_COUNT(units); unit++)
        thousandths /= THOUSAND;
    put_decimal(out, thousandths / THOUSAND, thousandths % THOUSAND, 3);
    tw_put_text(out, units[unit]);
}
