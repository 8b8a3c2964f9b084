/* The values that are not blocks: numbers, truth values, enums and strings. */
#pragma once

#include "common/config/lexer.h"
#include "common/config/schema.h"

/* Takes one value from the lexer and appends it, tag included. */
int tw_scalar_parse(struct tw_lexer *lexer, const struct tw_schema_field *field,
                    struct tw_bytes *out);

/* Appends the text of a value whose wire type suits the field. */
void tw_scalar_print(struct tw_bytes *out, const struct tw_schema_field *field,
                     const struct tw_wire_field *encoded);
