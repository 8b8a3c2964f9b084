/* Room on disk for a trace that is read more than once. */
#pragma once

#include "common/base/error.h"

/* TMPDIR, or its default. */
const char *tw_scratch_folder(void);

/* Returns the descriptor of a nameless file in TMPDIR, or a negative errno. */
int tw_scratch_open(struct tw_error *error);

/* Likewise, filled with the rest of `fd` and ready to read. What the reader would never reach
 * may be left out. `name` is for messages. */
int tw_scratch_copy(int fd, const char *name, struct tw_error *error);
