/* A look at a file before it goes to the UI, which would otherwise be the first to find fault. */
#pragma once

#include "common/base/error.h"

/* Refuses what cannot be served. Only warns of a file that begins neither as a Perfetto trace nor
 * as JSON does, since the UI reads many more formats. `name` is for messages. */
int tw_format_check(int fd, const char *name, struct tw_error *error);
