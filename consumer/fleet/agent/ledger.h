/* The agent's memory: its place in the jobs stream, and the tasks that it has taken on. The two are
 * saved together in one file that is replaced whole, so an order is either still to be read or has
 * its task. The agent's thread alone uses it. */
#pragma once

#include "common/base/bytes.h"
#include "common/base/error.h"
#include "common/system/path.h"
#include "proto/tracewire/fleet.pb.h"
#include "proto/tracewire/fleet_ledger.pb.h"

#define TW_KIND(name) tracewire_FleetTask_Kind_##name
#define TW_STEP(name) tracewire_FleetTask_Step_##name
#define TW_PHASE(name) tracewire_FleetReport_Phase_##name

struct tw_task {
    struct tw_task *next;
    tracewire_FleetTask saved;
    struct tw_bytes order_bytes;
    tracewire_FleetOrder order; /* decoded from those */

    /* The rest begins again with each run of the agent. */
    uint64_t due_ms;   /* when to advance it next, on the monotonic clock */
    uint32_t phase;    /* what the fleet should know: a FleetReport.Phase, or 0 for nothing */
    bool is_reported;  /* and it does */
    bool is_forgotten; /* to be removed */
    bool is_orphan;    /* its order has not been found again in a stream made anew or pruned */
    uint64_t n_traces_seen;
    uint32_t n_failures;
    char obstacle[1024]; /* what holds it up for now */
};

struct tw_ledger {
    const char *folder;
    int folder_fd; /* locked */
    tracewire_FleetLedger saved;
    struct tw_task *tasks; /* oldest first */
    bool is_dirty;
    bool was_damaged;
};

/* Call tw_ledger_deinit() even after a failure. */
int tw_ledger_init(struct tw_ledger *ledger, const char *folder, struct tw_error *error);

void tw_ledger_deinit(struct tw_ledger *ledger);

/* Copies `saved` and its order. NULL if memory is short or the order is malformed. */
struct tw_task *tw_ledger_add(struct tw_ledger *ledger, const tracewire_FleetTask *saved);

struct tw_task *tw_ledger_find(const struct tw_ledger *ledger, const char *capture);

/* Frees the forgotten tasks. */
void tw_ledger_sweep(struct tw_ledger *ledger);

/* Returns once any changes are on the disk. */
int tw_ledger_save(struct tw_ledger *ledger, struct tw_error *error);
