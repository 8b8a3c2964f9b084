/* What the jobs stream tells of: recordings, standing jobs and their incidents, oldest first. */
#pragma once

#include "common/base/hash.h"
#include "consumer/fleet/operator/operator.h"

enum tw_job_kind {
    TW_JOB_RECORDING,
    TW_JOB_STANDING,
    TW_JOB_INCIDENT,
};

struct tw_job {
    struct tw_bus_name id;
    enum tw_job_kind kind;
    uint64_t sequence; /* of the order that began it */
    uint64_t issued_ns;
    uint64_t stopped_ns; /* 0 unless it was stopped or cancelled */
    bool is_cancelled;
    uint64_t incident_ns;          /* a standing job's latest */
    const struct tw_job *standing; /* an incident's */
    struct tw_bus_name raised_by;  /* an incident's host; empty for an operator */
    tracewire_FleetOrder order;    /* untrusted if a host raised it; points into `storage` */
    struct tw_bytes storage;
    UT_hash_handle hh;
};

struct tw_history {
    struct tw_job *jobs;
    uint64_t last_sequence; /* that was read */
    uint64_t n_unreadable;  /* operators' orders, as from a later version */
};

#define TW_AUTO_HISTORY TW_AUTO(tw_history_deinit)

int tw_history_read(struct tw_history *history, struct tw_operator *self, struct tw_error *error);

void tw_history_deinit(struct tw_history *history);

/* By id, or else the latest standing job with that name. Fails with -ENOENT. */
int tw_history_find(const struct tw_history *history, const char *text, const struct tw_job **job,
                    struct tw_error *error);

/* The latest incident of a standing job. Fails with -ENOENT. */
int tw_history_find_incident(const struct tw_history *history, const struct tw_job *standing,
                             const struct tw_job **incident, struct tw_error *error);

/* The oldest job that is running or ended after `since_ns`, or NULL. */
const struct tw_job *tw_history_oldest_since(const struct tw_history *history, uint64_t since_ns);

static inline bool tw_job_is_standing(const struct tw_job *job) {
    return job->kind == TW_JOB_STANDING && !job->stopped_ns;
}

/* When hosts should have all the events of a recording or an incident. */
uint64_t tw_job_end_ns(const struct tw_job *job);

const char *tw_job_kind_name(const struct tw_job *job);

const char *tw_job_state_name(const struct tw_job *job, uint64_t now_ns);
