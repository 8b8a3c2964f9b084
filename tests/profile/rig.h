/* What the tests of `tracewire profile` share. Everything lives as long as the test. */
#pragma once

#include "tests/cli/rig.h"
#include "tests/support/report.h"

/* Skips the test unless the kernel lets us sample our own processes. */
void tw_require_sampling(void);

/* What to put before a command so that it runs with no privilege, in a folder that it may write.
 * Skips the test unless perf_event_paranoid is 2, which allows a user's own stacks and no more. */
const char *tw_as_plain_user(void);

/* The trace's one entry in the report's `profiles`. */
const json_t *tw_profile_of(const char *trace);

/* The entry of a profile's "functions" or "modules" that has this name, or NULL. */
const json_t *tw_profile_row(const json_t *profile, const char *table, const char *name);

/* The samples with this function anywhere in their stack. */
double tw_samples_under(const json_t *profile, const char *function);

/* Starts a profile of that process, and waits until it is sampling. */
struct tw_process tw_start_profile(const char *prefix, pid_t pid, const char *flags);

/* Starts profile_work with these times, and waits until it is ready for SIGUSR1. */
struct tw_process tw_start_work(const char *prefix, const char *times);
