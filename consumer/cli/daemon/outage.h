/* The time from a lost connection, to a daemon that died or over a link that failed, until there is
 * another that has the session back. */
#pragma once

#include "common/base/backoff.h"
#include "consumer/cli/daemon/service.h"

#define TW_ABOUT_RECONNECT "With --remote, wait this long for a failed link; the default is 1m"

/* All zeros at first. A link that fails again at once, having brought nothing, has ended no outage:
 * the deadline and the backoff go on. */
struct tw_outage_history {
    uint64_t until_ms;
    struct tw_backoff backoff;
    uint64_t returned_at_ms, output_size; /* when the latest link came up */
};

struct tw_outage {
    uint64_t key; /* 0 if there is no session to take back */
    uint32_t patience_ms;
    struct tw_outage_history *history;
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

/* Frees a held session whose output has failed, and taken the link with it. Otherwise it would go
 * on recording, and keep its name and quota, for its grace period; which it does if this fails. */
void tw_outage_abandon(uint64_t key);
