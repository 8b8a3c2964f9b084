/* The processes and threads that a sampler has met, as they were at the time of the record being
 * delivered. It knows which filters choose them, tells the scribe of the chosen ones' address
 * spaces, and has the sampled ones named. */
#pragma once

#include "common/sampling/filter.h"
#include "producer/probes/perf/record.h"
#include "producer/probes/stacks/scribe/scribe.h"

struct tw_tasks;

/* The filters that choose a thread. */
struct tw_choice {
    int32_t pid, tid;
    uint32_t now;
    uint32_t by_lineage, by_tid; /* before any exclusion */
};

/* Fails if the filters name ids and none of them exists. */
int tw_tasks_new(struct tw_tasks **out, const struct tw_probe *probe,
                 const struct tw_filters *filters, struct tw_scribe *scribe, bool starts_at_exec,
                 struct tw_error *error);

/* Accepts NULL. */
void tw_tasks_free(struct tw_tasks *tasks);

/* Looks through /proc for processes that have not been met. */
void tw_tasks_scan(struct tw_tasks *tasks);

/* Looks for one, since an event that follows our targets has fired in it. */
void tw_tasks_meet(struct tw_tasks *tasks, int32_t pid);

/* Visits the living threads of each process that one of these filters has an interest in. */
void tw_tasks_list(struct tw_tasks *tasks, uint32_t filters,
                   void (*visit)(void *user, const struct tw_choice *choice), void *user);

/* Has the mappings read of the processes that were singled out, before they can end. */
void tw_tasks_introduce_targets(struct tw_tasks *tasks);

/* Takes a FORK, EXIT, NAME, MAPPING or LOST. */
void tw_tasks_note(struct tw_tasks *tasks, const struct tw_record *record);

uint32_t tw_tasks_choose(struct tw_tasks *tasks, int32_t pid, int32_t tid);

/* Before anything is written about a thread. */
void tw_tasks_introduce(struct tw_tasks *tasks, int32_t pid, int32_t tid);

/* After each reading of the rings: passes on the names, and forgets those that are gone. */
void tw_tasks_end_round(struct tw_tasks *tasks);
