/* What a host lets jobs do. It overrides any job: sources that it does not allow are left out, and
 * buffers and durations are cut to its limits. */
#pragma once

#include "common/base/bytes.h"
#include "common/base/error.h"

/* All zeros allows everything. */
struct tw_policy {
    const char *const *sources; /* globs; none allows every data source */
    size_t n_sources;
    uint64_t max_buffer_kib;  /* of one job's buffers together */
    uint32_t max_duration_ms; /* of a recording; a standing recorder has none */
    bool refuses_standing;
};

/* What the daemon is to run. */
struct tw_permit {
    struct tw_bytes config;
    struct tw_bytes changes; /* what the policy took away, in words; empty if nothing */
    uint32_t duration_ms;    /* 0 for a standing recorder */
};

void tw_permit_deinit(struct tw_permit *permit);

/* `duration_ms` is 0 for a standing recorder. Fails with -EPERM if nothing of the job is left or it
 * reaches into the host, and with -EINVAL for a config that is malformed or cannot be collected. */
int tw_policy_apply(const struct tw_policy *policy, struct tw_span config, uint32_t duration_ms,
                    struct tw_permit *permit, struct tw_error *error);
