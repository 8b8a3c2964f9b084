/* A process that somebody else started, and that a recording lasts no longer than. */
#pragma once

#include <sys/types.h>

#include "common/base/error.h"

/* Returns a descriptor that its end makes readable, or a negative errno. */
int tw_process_watch(pid_t pid, struct tw_error *error);
