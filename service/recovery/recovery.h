/* A daemon's first moments: taking up the sessions that the last one left.
 *
 * Every session is restored as it was, so that its producers can hand over what they wrote in
 * between. Then owned and detached sessions go on, those that a consumer has kept wait for it, and
 * the rest are stored as interrupted. Consumers are served only after that, so none sees a session
 * half restored. Each wait has a bound. */
#pragma once

#include "service/sessions/model.h"

struct tw_recovery {
    struct tw_broker *broker;
    struct tw_vault vault;
    struct tw_timer check;
    uint64_t began_ms;
    bool has_gone_on;
    void (*on_done)(struct tw_recovery *recovery);
};

/* Locks the folders and gives them to the broker. Fails if another daemon has them. */
int tw_recovery_init(struct tw_recovery *recovery, struct tw_broker *broker,
                     struct tw_error *error);

/* Restores the sessions, and calls back once consumers may be served. */
void tw_recovery_begin(struct tw_recovery *recovery, void (*on_done)(struct tw_recovery *));

/* Stops waiting. Both accept a recovery that is all zeros. */
void tw_recovery_stop(struct tw_recovery *recovery);

/* Unlocks the folders, once the loop has ended. */
void tw_recovery_deinit(struct tw_recovery *recovery);
