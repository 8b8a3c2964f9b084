#include "consumer/cli/support/moment.h"

#include "common/base/clock.h"
#include "common/text/units.h"

static int64_t to_ns(int64_t count, int64_t unit_ns) {
    return count <= 0 ? 1 : count > INT64_MAX / unit_ns ? INT64_MAX : count * unit_ns;
}

static bool parse_ago(const char *text, struct tw_moment *moment) {
    uint64_t ago_ms;
    struct tw_error error;
    if (tw_parse_duration(text, &ago_ms, &error) < 0)
        return false;
    const uint64_t now_ms = tw_clock_ns(CLOCK_REALTIME) / TW_NS_PER_MS;
    moment->first_ns = moment->last_ns =
        to_ns((int64_t)(now_ms - TW_MIN(ago_ms, now_ms)), TW_NS_PER_MS);
    return true;
}

static int64_t seconds_of(struct tm fields, bool has_zone) {
    const long offset_s = fields.tm_gmtoff;
    fields.tm_isdst = -1;
    return has_zone ? timegm(&fields) - offset_s : mktime(&fields);
}

/* Moves past the format if the text goes on with it. */
static bool take(const char **text, const char *format, struct tm *fields) {
    struct tm trial = *fields;
    const char *rest = strptime(*text, format, &trial);
    if (rest) {
        *text = rest;
        *fields = trial;
    }
    return rest != NULL;
}

static bool parse_date(const char *text, struct tw_moment *moment) {
    struct tm first = {0};
    if (!take(&text, "%Y-%m-%d", &first))
        return false;
    const bool has_time = take(&text, "T%H:%M", &first) || take(&text, " %H:%M", &first);
    const bool has_seconds = has_time && take(&text, ":%S", &first);
    const bool has_zone = has_time && take(&text, "%z", &first);
    struct tm next = first,
              day = {.tm_year = first.tm_year, .tm_mon = first.tm_mon, .tm_mday = first.tm_mday};
    timegm(&day); /* moves a day that its month lacks into the next */
    if (text[0] || day.tm_mday != first.tm_mday || first.tm_year < 0)
        return false;
    ++*(has_seconds ? &next.tm_sec : has_time ? &next.tm_min : &next.tm_mday);
    moment->first_ns = to_ns(seconds_of(first, has_zone), TW_NS_PER_S);
    moment->last_ns = TW_MAX(to_ns(seconds_of(next, has_zone), TW_NS_PER_S) - 1, moment->first_ns);
    return true;
}

bool tw_moment_parse(const char *text, struct tw_moment *moment) {
    return parse_ago(text, moment) || parse_date(text, moment);
}

struct tw_moment_text tw_moment_format(bool is_reached, int64_t ns) {
    const time_t seconds = (time_t)(ns / (int64_t)TW_NS_PER_S);
    struct tm local;
    struct tw_moment_text out = {""};
    if (is_reached && localtime_r(&seconds, &local))
        strftime(out.text, sizeof out.text, "%F %T", &local);
    return out;
}
