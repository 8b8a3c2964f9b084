/* Joins this host's daemon to a fleet. The daemon owns the sessions and the catalog spools the
 * traces, so the agent, the daemon and the servers may each come and go. */
#pragma once

#include "consumer/fleet/agent/policy.h"
#include "consumer/fleet/bus/bus.h"
#include "proto/tracewire/fleet.pb.h"

/* Borrowed for the life of the agent. */
struct tw_agent_options {
    struct tw_bus_options bus; /* its `host` is the agent's name */
    tracewire_FleetLabel *labels;
    size_t n_labels;
    struct tw_policy policy;
    const char *folder;              /* for the ledger; this agent's alone */
    uint64_t max_upload_bytes_per_s; /* 0 for no cap */
    uint32_t announce_every_ms;
};

struct tw_agent;

/* Fails with -EBUSY if another agent has the folder. */
int tw_agent_new(struct tw_agent **out, const struct tw_agent_options *options,
                 struct tw_error *error);

void tw_agent_free(struct tw_agent *agent);

/* Returns when it is stopped. Fails for what waiting cannot mend: credentials that are refused,
 * and before it has joined, such things as a missing permission. */
int tw_agent_run(struct tw_agent *agent, struct tw_error *error);

/* From any thread. Sessions go on, and the next agent takes them up. */
void tw_agent_stop(struct tw_agent *agent);
