/* Loads a library into a running program that knows nothing of us, as a debugger would: with ptrace
 * and a remote dlopen. docs/sources/injection.md describes the method and its risks. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "common/base/error.h"

/* Copies the file `library_fd` into a memfd of the target named libtracewire-agent.so, loads it and
 * calls its `int entry(void)`, which returns 0 or a negative errno. If an earlier injection has
 * loaded the library, only calls `entry` again. `timeout_ms` bounds the wait for a safe point, and
 * then the wait for the call.
 *
 * Blocks, and holds the calling thread's signals while the target is altered. Nothing else in the
 * process may wait for any child meanwhile. Returns 0, or a negative errno with `error` set. */
int tw_inject(pid_t pid, int library_fd, const char *entry, uint32_t timeout_ms,
              struct tw_error *error);
