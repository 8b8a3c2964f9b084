#include "common/text/units.h"

#include <errno.h>
#include <stdio.h>
#include <strings.h>

#include "common/text/text.h"

struct unit {
    const char *name;
    double scale;
};

#define KIB 1024.0

static const struct unit typed_sizes[] = {
    {"b", 1},
    {"k", KIB},
    {"kb", KIB},
    {"kib", KIB},
    {"m", (KIB * KIB)},
    {"mb", (KIB * KIB)},
    {"mib", (KIB * KIB)},
    {"g", (KIB * KIB * KIB)},
    {"gb", (KIB * KIB * KIB)},
    {"gib", (KIB * KIB * KIB)},
    {0},
};
static const struct unit typed_durations[] = {
    {"ms", 1}, {"s", 1e3}, {"sec", 1e3}, {"m", 6e4}, {"min", 6e4}, {"h", 36e5}, {"d", 864e5}, {0},
};
static const struct unit typed_fine_durations[] = {
    {"ns", 1},   {"us", 1e3},   {"ms", 1e6},  {"s", 1e9},    {"sec", 1e9},
    {"m", 6e10}, {"min", 6e10}, {"h", 36e11}, {"d", 864e11}, {0},
};
static const struct unit shown_sizes[] = {
    {"B", 1}, {"KiB", KIB}, {"MiB", (KIB * KIB)}, {"GiB", (KIB * KIB * KIB)}, {0},
};
static const struct unit shown_durations[] = {
    {"ns", 1}, {"us", 1e3}, {"ms", 1e6}, {"s", 1e9}, {0},
};

/* Returns 0, -ERANGE from `limit` up, or -EINVAL. */
static int parse_quantity(const char *text, const struct unit *units, double limit, uint64_t *out) {
    char *suffix;
    const double number = strtod(text, &suffix);
    const bool is_plain_decimal = suffix > text && suffix == text + strspn(text, "0123456789.");
    if (!is_plain_decimal)
        return -EINVAL;
    suffix += strspn(suffix, " ");
    for (const struct unit *unit = units; unit->name; unit++) {
        const double value = number * unit->scale + 0.5;
        if (strcasecmp(suffix, unit->name) != 0 || (value < 1 && number != 0))
            continue;
        if (value >= limit)
            return -ERANGE;
        *out = (uint64_t)value;
        return 0;
    }
    return -EINVAL;
}

int tw_parse_size(const char *text, uint64_t *bytes, struct tw_error *error) {
    const int rc = parse_quantity(text, typed_sizes, 0x1p63, bytes);
    if (rc == 0)
        return 0;
    return tw_error_set(error, -EINVAL, "'%s' is %s", tw_printable(tw_span_of_text(text)).text,
                        rc == -ERANGE
                            ? "too large a size; give less than 2^63 bytes"
                            : "not a size; write a number and a unit, such as 512kb, 64mb or 1gb");
}

static int parse_duration(const char *text, const struct unit *units, double limit, uint64_t *out,
                          struct tw_error *error) {
    const int rc = parse_quantity(text, units, limit, out);
    if (rc == 0)
        return 0;
    return tw_error_set(
        error, -EINVAL, "'%s' is %s", tw_printable(tw_span_of_text(text)).text,
        rc == -ERANGE ? "too long a duration; give less than 292 years"
                      : "not a duration; write a number and a unit, such as 250ms, 10s, 5m or 1h");
}

int tw_parse_duration(const char *text, uint64_t *ms, struct tw_error *error) {
    return parse_duration(text, typed_durations, 0x1p63 / 1e6, ms, error);
}

int tw_parse_duration_ns(const char *text, uint64_t *ns, struct tw_error *error) {
    return parse_duration(text, typed_fine_durations, 0x1p63, ns, error);
}

/* Three significant digits, in the largest unit that fits. */
static struct tw_quantity format_quantity(uint64_t amount, const struct unit *units) {
    const struct unit *unit = units;
    while (unit[1].name && (double)amount >= unit[1].scale)
        unit++;
    const double value = (double)amount / unit->scale;
    const int decimals = unit == units || value >= 100 ? 0 : value >= 10 ? 1 : 2;
    struct tw_quantity result;
    snprintf(result.text, sizeof result.text, "%.*f %s", decimals, value, unit->name);
    return result;
}

struct tw_quantity tw_format_size(uint64_t bytes) {
    return format_quantity(bytes, shown_sizes);
}

struct tw_quantity tw_format_duration(uint64_t ns) {
    return format_quantity(ns, shown_durations);
}
