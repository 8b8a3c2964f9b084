/* An errand starts, snapshots or stops a session on a consumer's behalf, and waits for the outcome.
 *
 * While it waits it stands in as that session's consumer, so the caller's own session is left
 * alone. What it has begun is completed even if the caller leaves. */
#pragma once

#include "proto/tracewire/owned.pb.h"
#include "service/sessions/model.h"

struct tw_errand;
typedef void tw_errand_done_fn(struct tw_errand *errand,
                               const tracewire_OwnedSessionResponse *response);

struct tw_errand {
    struct tw_client *caller;
    tw_errand_done_fn *done;
    struct tw_client stand_in;
    struct tw_timer end; /* sessions must not be called back, so the answer comes from here */
    struct tw_filing outcome;
    struct tw_bytes stats;
    bool is_stop;
};

void tw_errand_init(struct tw_errand *errand, struct tw_client *caller, tw_errand_done_fn *done);

/* One at a time. After a success `done` is called, but never before these return. */
int tw_errand_start(struct tw_errand *errand, struct tw_span name, struct tw_span config,
                    struct tw_error *error);

/* `trigger_ns` is as in a SessionRequest. */
int tw_errand_snapshot(struct tw_errand *errand, struct tw_session *session, uint64_t trigger_ns,
                       struct tw_error *error);

int tw_errand_stop(struct tw_errand *errand, struct tw_session *session, struct tw_error *error);

/* `done` is then not called. Accepts an errand that is all zeros. */
void tw_errand_abandon(struct tw_errand *errand);
