/* Moves pages from an instance's ring buffers to the decoders of its sessions.
 *
 * A timer empties every CPU, and the kernel wakes us sooner for one that is filling up. A turn of
 * the loop takes a bounded number of pages from each; what is left waits for the next turn. If we
 * fall behind, the kernel overwrites its oldest pages and counts them, so memory never grows. */
#pragma once

#include "producer/probes/ftrace/session.h"

struct tw_ftrace_drain;

struct tw_ftrace_drain_options {
    uv_loop_t *loop;
    int instance_fd;
    uint32_t n_cpus;
    size_t page_bytes;
    clockid_t clock;                           /* the instance's */
    struct tw_ftrace_session *const *sessions; /* the head of a list that may change */
};

/* Returns 0 or a negative errno. Nothing happens until there is a period. */
int tw_ftrace_drain_new(struct tw_ftrace_drain **out,
                        const struct tw_ftrace_drain_options *options);

/* Closes the buffers at once. Accepts NULL. */
void tw_ftrace_drain_free(struct tw_ftrace_drain *drain);

void tw_ftrace_drain_set_period(struct tw_ftrace_drain *drain, uint32_t period_ms);

/* Takes all that happened before the call. */
void tw_ftrace_drain_flush(struct tw_ftrace_drain *drain);
