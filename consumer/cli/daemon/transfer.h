/* Blocking operations that go on over a new link whenever theirs fails. With a local daemon each is
 * tried once. They may replace `*consumer` or, having said why, leave it NULL. */
#pragma once

#include "consumer/cli/daemon/outage.h"

struct tw_transfer {
    struct tw_consumer **consumer;
    struct tw_output *output;
    uint32_t patience_ms;
    uint64_t key; /* of the session that is held, if any */
    struct tw_outage_history outages;
};

/* After an operation gave `rc`: whether its link had failed, and there is now a new one. */
bool tw_transfer_recovers(struct tw_transfer *transfer, int rc);

/* Says why the latest operation failed, unless that has been said. Returns TW_EXIT_FAILURE. */
int tw_transfer_fail(const struct tw_transfer *transfer);

/* The rest return what the last attempt did. A remote clone is held, so free it. */
int tw_transfer_clone(struct tw_transfer *transfer, const struct tw_consumer_target *source);

int tw_transfer_buffers(struct tw_transfer *transfer);

int tw_transfer_stored(struct tw_transfer *transfer, int64_t session_id, int64_t trace_id);

int tw_transfer_describe(struct tw_transfer *transfer, int64_t session_id);
