/* Numbers as text, for a signal handler, where printf() may not be called. */
#pragma once

#include "common/base/bytes.h"

void tw_put_text(struct tw_bytes *out, const char *text);

/* With leading zeros up to `min_digits`. `base` is 10 or 16. */
void tw_put_digits(struct tw_bytes *out, uint64_t value, unsigned base, unsigned min_digits);

void tw_put_int(struct tw_bytes *out, int64_t value);

/* To six decimals, with an exponent if it is very large or small. */
void tw_put_double(struct tw_bytes *out, double value);

/* To the microsecond. */
void tw_put_seconds(struct tw_bytes *out, uint64_t ns);

/* With a unit, as in "1.250 ms". */
void tw_put_duration(struct tw_bytes *out, uint64_t ns);
