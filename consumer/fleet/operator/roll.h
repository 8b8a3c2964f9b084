/* The hosts from which a job expects something, and how far each has got. The operator alone says
 * who is on the roll: what any other host reports is ignored. Each report is read once and each
 * host costs a fixed amount of memory, whatever it sends. */
#pragma once

#include "common/text/text.h"
#include "consumer/fleet/operator/history.h"
#include "consumer/fleet/operator/roster.h"

enum tw_part_phase {
    TW_PART_UNANSWERED,
    TW_PART_ACCEPTED,
    TW_PART_RECORDING,
    TW_PART_UPLOADING,
    TW_PART_DELIVERED, /* from here on, nothing more is expected */
    TW_PART_IDLE,      /* it recorded, but no data source ran */
    TW_PART_STOPPED,
    TW_PART_CANCELLED,
    TW_PART_REFUSED,
    TW_PART_FAILED,
    TW_PART_MISSING,
    TW_N_PART_PHASES,
};

/* One host's part in the job. */
struct tw_part {
    struct tw_bus_name host;
    enum tw_part_phase phase;
    const char *absence; /* why no answer is likely; NULL if its agent is up */
    uint64_t heard_ns;   /* when it last got further */
    uint64_t uploaded_bytes, trace_bytes;
    char detail[512]; /* safe on a terminal */
    bool has_error_bound;
    uint64_t error_ns; /* of its times in a merged trace */
    UT_hash_handle hh;
};

enum tw_roll_goal {
    TW_GOAL_DELIVERY,
    TW_GOAL_RUNNING,
    TW_GOAL_END,
};

struct tw_roll {
    struct tw_bus_name capture;
    enum tw_roll_goal goal;
    struct tw_part *parts;
    uint64_t cursor;      /* in the reports stream */
    uint64_t due_ns;      /* no host is late before this */
    uint64_t answered_ns; /* when the order went out, or the latest host first answered */
    uint32_t patience_ms; /* for a host that has answered and then gets no further */
};

#define TW_AUTO_ROLL TW_AUTO(tw_roll_deinit)

void tw_roll_deinit(struct tw_roll *roll);

/* For a job that is about to be issued: the roster's chosen hosts, and those that the selector
 * names but the roster lacks. */
int tw_roll_begin(struct tw_roll *roll, struct tw_operator *self, const struct tw_roster *roster,
                  const tracewire_FleetSelector *selector, struct tw_error *error);

/* Stores a recording's roll for tw_roll_resume(). It is kept apart from the order, which every
 * agent reads, so that the fleet's work does not grow with the square of its size. */
int tw_roll_publish(const struct tw_roll *roll, struct tw_operator *self, struct tw_error *error);

/* Points `*names`, which the caller frees, into the roll. */
int tw_roll_list(const struct tw_roll *roll, char ***names, pb_size_t *count,
                 struct tw_error *error);

/* For a job from the history, with all that its hosts have reported so far. */
int tw_roll_resume(struct tw_roll *roll, struct tw_operator *self, const struct tw_job *job,
                   struct tw_error *error);

/* Leaves out the hosts from which nothing more is expected. */
void tw_roll_drop_finished(struct tw_roll *roll);

/* Reads new reports, for a moment at most. Returns 1 once every host has reached the goal, failed
 * or run out of time, 0 before that, or a negative errno. */
int tw_roll_advance(struct tw_roll *roll, struct tw_operator *self, struct tw_error *error);

/* Stops waiting: the hosts that are still on their way are missing. */
void tw_roll_close(struct tw_roll *roll);

bool tw_roll_has_succeeded(const struct tw_roll *roll, const struct tw_part *part);

void tw_part_set(struct tw_part *part, enum tw_part_phase phase, struct tw_span detail);

const char *tw_part_phase_name(enum tw_part_phase phase);
