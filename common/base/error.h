/* A failure in words. It is set where the facts are known, names the cause and the remedy, and is
 * reported once, at the top. */
#pragma once

#include <errno.h>

#include "common/base/util.h"

struct tw_error {
    int code; /* a negative errno */
    char text[1024];
};

/* Returns `code`, so that setting and failing are one statement. `error` may be NULL. */
int tw_error_set(struct tw_error *error, int code, const char *format, ...) TW_PRINTF(3, 4);

/* Any call can fail for want of memory or descriptors, and then the `usual` remedy misleads. */
const char *tw_remedy(int code, const char *usual);

static inline int tw_error_no_memory(struct tw_error *error) {
    tw_error_set(error, -ENOMEM, "out of memory; free some, or ask for smaller buffers");
    return -ENOMEM;
}
