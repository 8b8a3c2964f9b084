/* Sizes and durations as people type them and read them. */
#pragma once

#include <stdint.h>

#include "common/base/error.h"

/* "64mb", "512 KiB", "1.5g", "4096b". Units are powers of 1024, and one is required. */
int tw_parse_size(const char *text, uint64_t *bytes, struct tw_error *error);

/* "250ms", "10s", "1.5m", "2h", "7d". A unit is required. */
int tw_parse_duration(const char *text, uint64_t *ms, struct tw_error *error);

/* The same, and "40us" or "100ns". */
int tw_parse_duration_ns(const char *text, uint64_t *ns, struct tw_error *error);

/* Lives until the end of the full expression: printf("%s", tw_format_size(n).text). */
struct tw_quantity {
    char text[24];
};

struct tw_quantity tw_format_size(uint64_t bytes);

struct tw_quantity tw_format_duration(uint64_t ns);
