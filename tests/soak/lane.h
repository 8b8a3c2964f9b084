/* A lane holds one session after another, each with producers that write in the lane's category.
 * Every producer joins the sessions of all lanes, so each lane disturbs the others, and yet knows
 * exactly how many events its own session is owed. */
#pragma once

#include <stdio.h>

#include "tests/soak/producer.h"
#include "tests/support/report.h"

enum tw_session_kind {
    TW_KIND_STREAMED,
    TW_KIND_INTO_FILE,
    TW_KIND_ROTATED,
    TW_KIND_RING,
    TW_KIND_WRAPPING_RING,
    TW_KIND_SHARED_RING,
    TW_KIND_DETACHED,
    TW_KIND_NAMED,
    TW_N_KINDS,
};

enum {
    TW_LANE_MAX_PRODUCERS = 6 /* in one session */
};

struct tw_soak_totals {
    uint64_t n_sessions;
    uint64_t n_snapshots;
    uint64_t n_vanished; /* consumers */
    uint64_t n_producers;
    uint64_t n_events;
};

/* Set the first three, and zero the rest. */
struct tw_lane {
    uint64_t *random;
    struct tw_soak_totals *totals;
    unsigned number;

    enum tw_session_kind kind;
    const char *name;
    struct tw_consumer *consumer; /* NULL while the daemon alone has the session */
    FILE *trace;
    bool is_open;
    bool is_following;
    bool is_vanishing;

    struct tw_process producers[TW_LANE_MAX_PRODUCERS];
    enum tw_fate fates[TW_LANE_MAX_PRODUCERS];
    unsigned n_started;
    unsigned n_ended;
    uint64_t n_events;
};

void tw_lane_open(struct tw_lane *lane, enum tw_session_kind kind);

/* Does one thing at random: starts a producer, flushes, takes a snapshot, or closes. */
void tw_lane_step(struct tw_lane *lane);

/* Ends the session, and checks that its trace accounts for every event. Some consumers vanish in
 * mid-read instead. */
void tw_lane_close(struct tw_lane *lane);
