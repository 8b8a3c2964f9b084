/* Quoted strings and their escapes, in both directions. */
#pragma once

#include "common/config/lexer.h"

/* Appends the bytes that the lexer's token, a string, stands for. */
int tw_string_literal_read(const struct tw_lexer *lexer, struct tw_bytes *out);

/* Appends a literal that reads back as `value` and is inert on a terminal. */
void tw_string_literal_write(struct tw_bytes *out, struct tw_span value);
