/* The grammar of a text config: fields, blocks and lists, by recursive descent along the schema. */
#pragma once

#include "common/config/lexer.h"

/* Takes all of a started lexer's tokens, and appends the TraceConfig that they spell. Fields come
 * out in order of number, so equal configs give equal bytes. */
int tw_config_parse(struct tw_lexer *lexer, struct tw_bytes *out);
