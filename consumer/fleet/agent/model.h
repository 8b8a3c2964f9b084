/* The agent as its parts share it. One thread runs it, in passes: read new orders into tasks,
 * advance the tasks that are due, save the ledger, report. Each step of a task can be repeated, and
 * one that lacks the daemon or the servers leaves the task where it is. Only an upload has a thread
 * of its own. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "common/base/backoff.h"
#include "common/base/clock.h"
#include "common/system/log.h"
#include "common/text/text.h"
#include "consumer/fleet/agent/agent.h"
#include "consumer/fleet/agent/daemon.h"
#include "consumer/fleet/agent/ledger.h"
#include "consumer/fleet/bus/jetstream/record.h"

#define TW_NEVER UINT64_MAX

struct tw_agent {
    struct tw_agent_options options;
    char boot_id[37];
    struct tw_ledger ledger;
    struct tw_error ledger_error;
    struct tw_daemon daemon;
    struct tw_uploader *uploader; /* NULL unless an upload is under way */

    pthread_mutex_t mutex; /* between tw_agent_stop() and the setting of `bus` */
    int stop_fd;
    atomic_bool is_stopped;

    struct tw_bus *bus; /* NULL until a server has been reached */
    bool is_online;     /* false after a failure, so that a pass waits for the servers only once */
    bool has_joined;
    struct tw_error outage;
    struct tw_backoff backoff;
    uint64_t check_due_ms; /* of the streams */
    uint64_t read_due_ms;
    uint64_t read_pause_ms;

    uint64_t announcement_due_ms;
    bool may_read_announcements;
    struct tw_error problem; /* as last announced */
};

/* agent.c */

/* Takes the agent offline if `rc`, the result of a call of the bus, is a failure. */
bool tw_agent_bus_worked(struct tw_agent *agent, int rc, const struct tw_error *error);

/* announcement.c */

int tw_announce(struct tw_agent *agent, struct tw_error *error);

/* orders.c */

/* Goes back to the first order if the stream is not the one that the cursor belongs to. */
int tw_orders_check_stream(struct tw_agent *agent, struct tw_error *error);

int tw_orders_read(struct tw_agent *agent, struct tw_error *error);

/* task.c */

struct tw_session_name {
    char text[256];
};

/* The same for a standing recorder and its snapshots. */
struct tw_session_name tw_task_session_name(const struct tw_agent *agent,
                                            const struct tw_task *task);

/* The only writer of the step. The task is due at once. */
void tw_task_enter(struct tw_agent *agent, struct tw_task *task, tracewire_FleetTask_Step step);

/* `detail` is added to what there is, and may be NULL. */
void tw_task_end(struct tw_agent *agent, struct tw_task *task, uint32_t outcome,
                 const char *detail);

void tw_task_note(struct tw_task *task, const char *format, ...) TW_PRINTF(2, 3);

void tw_task_show(struct tw_task *task, uint32_t phase);

/* Tries the step again later, and the later the more often it has failed. */
void tw_task_put_off(struct tw_agent *agent, struct tw_task *task, const struct tw_error *why);

/* Adds a measurement if the servers are there and the host has not been rebooted since. */
bool tw_task_measure_clock(struct tw_agent *agent, struct tw_task *task);

/* There must be one. */
static inline const tracewire_FleetTask_Clock *tw_task_latest_clock(const struct tw_task *task) {
    return &task->saved.clocks[task->saved.clocks_count - 1];
}

/* By the task's latest measurement, which must be of this boot. Negative if that is to come. */
int64_t tw_task_ms_since_start(const struct tw_task *task);

void tw_task_advance(struct tw_agent *agent, struct tw_task *task);

void tw_task_report(struct tw_agent *agent, struct tw_task *task);

/* recording.c, standing.c and snapshot.c: the steps before SENDING. */

void tw_recording_advance(struct tw_agent *agent, struct tw_task *task);

void tw_standing_advance(struct tw_agent *agent, struct tw_task *task);

void tw_snapshot_advance(struct tw_agent *agent, struct tw_task *task);

/* uploader.c */

/* The step SENDING. */
void tw_uploader_advance(struct tw_agent *agent, struct tw_task *task);

/* Takes the result of an upload that has finished. */
void tw_uploader_poll(struct tw_agent *agent);

uint64_t tw_uploader_progress(const struct tw_agent *agent, const struct tw_task *task);

int tw_uploader_release(const struct tw_agent *agent, const struct tw_task *task,
                        struct tw_error *error);

/* Gives up the upload, if there is one, and waits for its thread. */
void tw_uploader_abandon(struct tw_agent *agent);
