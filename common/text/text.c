#include "common/text/text.h"

/* The length of the well-formed character at `at`, or 0. mbrtoc32() would depend on the locale. */
static size_t character_length(const uint8_t *at, size_t available) {
    if (at[0] < 0x80)
        return 1;
    const size_t length = at[0] >= 0xf0 ? 4 : at[0] >= 0xe0 ? 3 : 2;
    if (at[0] < 0xc2 || at[0] > 0xf4 || length > available)
        return 0;
    uint32_t code = at[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (at[i] & 0x3fU);
    }
    static const uint32_t lowest[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    const bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
    return code < lowest[length] || code > 0x10ffff || is_surrogate ? 0 : length;
}

static bool is_control(const uint8_t *character) {
    const bool is_c1 = character[0] == 0xc2 && character[1] < 0xa0;
    return character[0] < 0x20 || character[0] == 0x7f || is_c1;
}

static void append_escaped(struct tw_bytes *out, struct tw_span raw, bool escapes_controls) {
    static const char digits[] = "0123456789abcdef";
    for (size_t i = 0; i < raw.size && !out->failed;) {
        const uint8_t *at = raw.data + i;
        const size_t length = character_length(at, raw.size - i);
        if (length == 0 || *at == 0 || (escapes_controls && is_control(at))) {
            const char escape[] = {'\\', 'x', digits[*at >> 4], digits[*at & 15]};
            tw_bytes_append(out, escape, sizeof escape);
            i++;
        } else {
            tw_bytes_append(out, at, length);
            i += length;
        }
    }
    uint8_t *terminator = tw_bytes_reserve(out, 1);
    if (terminator)
        *terminator = 0;
}

void tw_text_append_utf8(struct tw_bytes *out, struct tw_span raw) {
    append_escaped(out, raw, false);
}

void tw_text_append_printable(struct tw_bytes *out, struct tw_span raw) {
    append_escaped(out, raw, true);
}

struct tw_printable tw_printable(struct tw_span raw) {
    static const char ellipsis[] = "...";
    struct tw_printable result;
    struct tw_bytes out = tw_bytes_fixed(result.text, sizeof result.text - sizeof ellipsis);
    tw_text_append_printable(&out, raw);
    if (out.failed)
        memcpy(result.text + out.size, ellipsis, sizeof ellipsis);
    return result;
}
