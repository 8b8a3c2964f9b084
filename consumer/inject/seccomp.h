/* Whether a thread's seccomp filters would kill it for loading the agent. A filter that merely
 * makes a call fail is no obstacle. */
#pragma once

#include <sys/types.h>

#include "common/base/error.h"

/* `tid` must be in a ptrace stop. Returns 0, or -EPERM with `error` set. */
int tw_seccomp_check(pid_t pid, pid_t tid, struct tw_error *error);
