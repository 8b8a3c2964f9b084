/* What the tests of the agent's commands share. */
#pragma once

#include "tests/profile/rig.h"

/* The arguments of profile_work for which tw_assert_split() holds. */
#define TW_SPLIT_TIMES "500 500"

#define TW_NO_PERF "in_process_no_perf deny"

/* The trace has the 3:1 split within 5 points, with whole stacks on both threads. */
void tw_assert_split(const char *trace);

/* Lets a waiting workload run to its end under `tracewire profile -p`, with perf forbidden, and
 * checks the split. `pid` is the workload's, which `work` may have started. Returns the messages.
 */
const char *tw_measure_split(struct tw_process work, pid_t pid, const char *flags);

/* Starts in_process_host with that TRACEWIRE_ATTACH, and waits until it is ready for SIGUSR1. */
struct tw_process tw_start_host(const char *mode);

/* Skips the test unless we may trace a process that is not our descendant. */
void tw_require_injection(void);

/* The signals that the process catches and ignores, but for those that are libc's own. */
const char *tw_dispositions_of(pid_t pid);

/* A sanitizer takes over the signals and the loading of libraries, so the tests that put the agent
 * in a program of this build run only in the plain one. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define TW_IS_SANITIZED
#endif
