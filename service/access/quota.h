/* How much of the service one user may hold. What is held is counted when more is asked for, so
 * nothing has to be given back. Admins have no quotas. A refusal is -EDQUOT, and is audited. */
#pragma once

#include "common/base/error.h"
#include "service/access/principal.h"

struct tw_broker;
struct tw_producer;
struct tw_session;

/* 0 is no limit. */
struct tw_quotas {
    uint64_t connections; /* of consumers */
    uint64_t producers;
    uint64_t sessions;
    uint64_t buffer_bytes;
    uint64_t shared_bytes;
};

#define TW_DEFAULT_QUOTAS                                                                          \
    ((struct tw_quotas){.connections = 32,                                                         \
                        .producers = 5000,                                                         \
                        .sessions = 16,                                                            \
                        .buffer_bytes = UINT64_C(2) << 30,                                         \
                        .shared_bytes = UINT64_C(4) << 30})

/* One more connection beside `n_held`. */
int tw_quota_admit_consumer(struct tw_broker *broker, const struct tw_principal *user,
                            size_t n_held, struct tw_error *error);

int tw_quota_admit_producer(struct tw_broker *broker, const struct tw_principal *user,
                            size_t n_held, struct tw_error *error);

/* A session that is not listed yet and has no buffers. Its backlog is cut to fit. */
int tw_quota_admit_session(struct tw_session *session, struct tw_error *error);

int tw_quota_admit_clone(const struct tw_session *source, const struct tw_principal *user,
                         struct tw_error *error);

/* `bytes` for this producer, beside what its user's others have. */
int tw_quota_admit_shared_memory(const struct tw_producer *producer, uint64_t bytes,
                                 struct tw_error *error);
