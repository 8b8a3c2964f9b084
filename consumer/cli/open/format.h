/* Whether a file is worth handing to the UI, which would otherwise be the first to say that it is
 * not. */
#pragma once

#include "common/base/error.h"

/* Accepts a regular file that begins as a Perfetto trace or as JSON does. `name` is for messages.
 */
int tw_format_check(int fd, const char *name, struct tw_error *error);
