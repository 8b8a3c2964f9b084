/* Points in time as people type them and read them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Nanoseconds since the Unix epoch; always above 0. */
struct tw_moment {
    int64_t first_ns;
    int64_t last_ns; /* of the day, minute or second that was named */
};

/* Takes a time ago, such as "2h", or a date with or without a time: "2024-02-29 15:30:00". That is
 * local, unless it ends in "Z" or an offset. */
bool tw_moment_parse(const char *text, struct tw_moment *moment);

/* Lives until the end of the full expression. */
struct tw_moment_text {
    char text[32];
};

/* In local time, to the second. Empty unless `is_reached`. */
struct tw_moment_text tw_moment_format(bool is_reached, int64_t ns);
