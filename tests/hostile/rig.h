/* An honest SDK program that counts, and what a trace holds of its count. */
#pragma once

#include "tests/cli/rig.h"
#include "tests/support/report.h"

struct counter {
    struct tw_process process;
    unsigned batch, value;
};

/* Waits until it is being recorded. */
struct counter counter_start(unsigned batch);

/* Has it write one more batch, and waits until it has. */
void counter_advance(struct counter *counter);

/* The values that the service vouches for as the counter's. */
struct count {
    unsigned n_values, first, last;
};

/* They must be consecutive, and no packet of its sequences may be another's. */
struct count count_of(const char *trace, const struct counter *counter);

/* Every value is there once, and the report finds them all and blames it for no loss. */
struct tw_reported assert_is_whole(const char *trace, const struct counter *counter);

/* The report's entry for this process and cause, or NULL. A cause of NULL matches any. */
const json_t *loss_of(struct tw_reported report, pid_t pid, const char *cause);

/* Starts the session "s" of the daemon's, which records track events. */
void start_session(const char *config);
