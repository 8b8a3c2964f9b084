/* The time from a lost connection, to a daemon that died or over a link that failed, until there is
 * another that has the session back. */
#pragma once

#include "consumer/cli/support/service.h"

#define TW_ABOUT_RECONNECT "With --remote, wait this long for a failed link; the default is 1m"

struct tw_outage {
    uint64_t key; /* 0 if there is no session to take back */
    uint32_t patience_ms;
    int signal_fd; /* or -1 */
    struct tw_output *output;
    bool reads_buffers;                 /* otherwise the offset is about a file of the daemon's */
    struct tw_consumer_options options; /* for each new connection */
    void (*before_attempt)(void *user); /* optional; undoes what the last one's callbacks noted */
};

uint32_t tw_outage_default_patience_ms(void);

/* How long to have the daemon hold a session: 0 unless it is remote. */
uint32_t tw_outage_grace_ms(uint32_t patience_ms);

/* Whether an operation that failed with `code` is worth trying again over a new link. */
bool tw_outage_may_pass(int code, uint32_t patience_ms);

/* Replaces `*consumer` with one that has the session, and takes the output back to where its next
 * read will go on. After a failure there is no consumer. */
int tw_outage_sit_out(const struct tw_outage *outage, struct tw_consumer **consumer,
                      struct tw_error *error);
