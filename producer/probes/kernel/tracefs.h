/* Finds the kernel's tracing file system, and reads and writes its files. We never mount it. */
#pragma once

#include <limits.h>

#include "common/base/bytes.h"
#include "common/base/error.h"

struct tw_tracefs {
    char path[PATH_MAX];
};

/* The first mount in which this process may make instances. */
int tw_tracefs_find(struct tw_tracefs *tracefs, struct tw_error *error);

/* Replaces `text` with the whole file, and keeps a terminator. Returns 0 or a negative errno. */
int tw_tracefs_read(int folder_fd, const char *name, struct tw_bytes *text);

/* The same for a file that only the top level has. */
int tw_tracefs_read_top(const struct tw_tracefs *tracefs, const char *name, struct tw_bytes *text);

/* Replaces the file's setting. Returns 0 or a negative errno. */
int tw_tracefs_write(int folder_fd, const char *name, const char *text);
