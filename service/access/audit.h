/* Refusals, and what remote users do, on their way to the catalog's audit table.
 *
 * Anybody can cause entries, so their rate is bounded, apart for each user, action and outcome: a
 * flood of one kind hides no other. What is left out is counted, in an entry of its own. */
#pragma once

#include "service/access/principal.h"
#include "service/loop/loop.h"

enum {
    TW_AUDIT_PERIOD_MS = 10000,
    TW_AUDIT_ENTRIES_PER_PERIOD = 100,
};

struct tw_broker;

/* All zeros at first. */
struct tw_audit {
    struct tw_audit_run *runs; /* of this period */
    struct tw_timer period;
};

/* `who` is NULL for a stranger, who has proved no identity, and `address` NULL for that of `who`.
 * `action` is a constant. */
void tw_audit_refusal(struct tw_broker *broker, const struct tw_principal *who, const char *address,
                      const char *action, const char *cause);

void tw_audit_action(struct tw_broker *broker, const struct tw_principal *who, const char *action,
                     const char *detail);

/* Ends the period. Call before the catalog is closed. */
void tw_audit_flush(struct tw_broker *broker);
