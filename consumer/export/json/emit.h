/* Appends JSON's values to a buffer. This is done by hand because a tree for each event would take
 * most of an export's time, and because jansson's doubles cannot hold nanoseconds. */
#pragma once

#include "common/base/bytes.h"

/* As it is. */
static inline void tw_emit(struct tw_bytes *out, const char *text) {
    tw_bytes_append(out, text, strlen(text));
}

void tw_emit_digits(struct tw_bytes *out, uint64_t number, size_t min_digits);

void tw_emit_integer(struct tw_bytes *out, int64_t number);

void tw_emit_microseconds(struct tw_bytes *out, uint64_t ns);

void tw_emit_real(struct tw_bytes *out, double value);

/* Any bytes, as the inside of a string. */
void tw_emit_characters(struct tw_bytes *out, struct tw_span raw);

void tw_emit_string(struct tw_bytes *out, struct tw_span raw);

/* The arguments in an event's details. Each follows `*separator`, which then becomes a comma. */
void tw_emit_arguments(struct tw_bytes *out, struct tw_span encoded, bool has_keys,
                       const char **separator);
