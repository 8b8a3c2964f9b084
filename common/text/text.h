/* Names come from traced programs and may hold any bytes. These keep them text on the way out. */
#pragma once

#include "common/base/bytes.h"

/* Appends `raw` as valid UTF-8, with `\xNN` for each byte that is not. Keeps a terminator. */
void tw_text_append_utf8(struct tw_bytes *out, struct tw_span raw);

/* Likewise, and escapes control characters too, so that a terminal or log shows one inert line. */
void tw_text_append_printable(struct tw_bytes *out, struct tw_span raw);

struct tw_printable {
    char text[256];
};

/* The printable form of a name for use in a message, cut short with "..." if it is long. The
 * result lives until the end of the full expression: printf("%s", tw_printable(name).text). */
struct tw_printable tw_printable(struct tw_span raw);
