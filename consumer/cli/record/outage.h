/* The time from a daemon's death until the next one has given a recording its session back. */
#pragma once

#include "consumer/cli/support/service.h"

struct tw_outage {
    uint64_t key;
    uint32_t patience_ms;
    int signal_fd;
    struct tw_output *output;
    bool reads_buffers;                 /* otherwise the offset is about a file of the daemon's */
    struct tw_consumer_options options; /* for each new connection */
    void (*before_attempt)(void *user); /* undoes what the last one's callbacks noted */
};

/* Replaces `*consumer` with one that has the session, and takes the output back to where its next
 * read will go on. After a failure there is no consumer. */
int tw_outage_sit_out(const struct tw_outage *outage, struct tw_consumer **consumer,
                      struct tw_error *error);
