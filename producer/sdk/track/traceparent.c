/* A flow id from a W3C Trace Context header: version-traceid-parentid-flags, all in hexadecimal. */
#include <stdbool.h>
#include <string.h>
#include <tracewire.h>

#define BLANKS " \t\r\n"

/* Both move `*at` past what they read. */
static bool read_hex(const char **at, size_t n_digits, uint64_t *value) {
    if (strspn(*at, "0123456789abcdefABCDEF") < n_digits)
        return false;
    for (*value = 0; n_digits > 0; n_digits--, ++*at)
        *value = *value << 4 | (uint64_t)(**at <= '9' ? **at - '0' : (**at | ' ') - 'a' + 10);
    return true;
}

static bool read_field(const char **at, size_t n_digits, uint64_t *value) {
    return read_hex(at, n_digits, value) && *(*at)++ == '-';
}

uint64_t tw_flow_from_traceparent(const char *traceparent) {
    if (!traceparent)
        return 0;
    const char *at = traceparent + strspn(traceparent, BLANKS);
    uint64_t version, high, low, parent, flags;
    if (!read_field(&at, 2, &version) || !read_hex(&at, 16, &high) || !read_field(&at, 16, &low) ||
        !read_field(&at, 16, &parent) || !read_hex(&at, 2, &flags) || version == 0xff ||
        parent == 0)
        return 0;
    const bool has_later_fields = version > 0 && *at == '-';
    if (!has_later_fields && at[strspn(at, BLANKS)] != '\0')
        return 0;
    return high == low ? low : high ^ low;
}
