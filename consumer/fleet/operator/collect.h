/* Brings one host's delivered trace to this machine, to a file of its own or into a merge. A
 * failure that concerns only that host is written into its part, and the call succeeds. */
#pragma once

#include "consumer/fleet/operator/roll.h"
#include "consumer/merge/merge.h"

struct tw_collector {
    struct tw_bus *bus;
    const char *capture;
    uint64_t max_host_bytes; /* a few compressed chunks could otherwise fill our disk */
};

/* Writes the trace, and the clock measurements by which it can be merged later. */
int tw_collect_to_file(const struct tw_collector *collector, struct tw_part *part, int fd,
                       struct tw_error *error);

/* The trace is checked in `spool_fd`, a scratch file, before any of it is merged. Fails with
 * -EPIPE if the merge's output is spoilt. */
int tw_collect_to_merge(const struct tw_collector *collector, struct tw_part *part, int spool_fd,
                        struct tw_merge *merge, struct tw_error *error);
