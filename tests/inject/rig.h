/* Targets, and the driver that injects the test library into them. */
#pragma once

#include "tests/support/process.h"

/* Starts inject_busy, and waits until all its threads work. */
struct tw_process tw_start_busy(void);

/* What inject_busy prints when it is left alone. */
const char *tw_undisturbed_output(void);

/* It joins all its threads, so it cannot end while one is stopped or hangs. */
void tw_assert_busy_ends_with(struct tw_process target, const char *expected);

/* Starts a command that runs inject_blocked, and waits until that sleeps. */
struct tw_process tw_start_blocked(const char *command);

/* The driver's command line. */
const char *tw_injection(pid_t pid, const char *entry, unsigned timeout_ms);

bool tw_status_has(pid_t pid, const char *text);

/* Checks that inject_blocked is still in its call, by ending that with a signal. */
void tw_assert_still_blocked(struct tw_process target);

/* Skips the test unless the command works here. */
void tw_require_command(const char *command, const char *what);
