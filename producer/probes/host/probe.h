/* What a data source of tracewire-probes implements, and what it can ask of the program.
 *
 * The SDK calls on its own thread, and the host carries each call over to the loop's and waits for
 * it. So a source has one thread, and one sequence for each instance. While it is called nothing is
 * committed, so what it writes in a call must fit the shared memory. */
#pragma once

#include <stdbool.h>
#include <tracewire.h>
#include <uv.h>

#include "common/base/error.h"
#include "proto/span.h"

/* One instance of a source. It lives from `start` until `stop` has returned. */
struct tw_probe {
    struct tw_probe *prev, *next;
    const struct tw_probe_type *type;
    uv_loop_t *loop;
    struct tw_data_source *source;
    uint64_t instance, session_id;
    struct tw_span config; /* its own block of the DataSourceConfig */
    void *state;           /* the source's */
    bool is_running;
};

/* A task that was met in a kernel event. It may be gone already, so this has all that is known. */
struct tw_task {
    int32_t tid;
    int32_t pid, parent_pid; /* 0 if unknown */
    char name[16];           /* empty if unknown; not always terminated */
    bool has_changed;        /* it is new, renamed or running another program: look again */
};

/* Any of the functions may be NULL but `start` and `stop`. */
struct tw_probe_type {
    const char *name;
    uint32_t config_field; /* of DataSourceConfig */

    void (*prepare)(void); /* once, as the program starts */

    /* A failure is told to the consumer, and nothing more is called. */
    int (*start)(struct tw_probe *probe, struct tw_error *error);
    void (*flush)(struct tw_probe *probe);
    void (*clear_state)(struct tw_probe *probe);
    void (*stop)(struct tw_probe *probe); /* every probe of its session has just been flushed */

    void (*meet_tasks)(struct tw_probe *probe, const struct tw_task *tasks, size_t n_tasks);
};

/* NULL if there is no room, in which case the SDK has counted the loss. */
static inline struct tw_packet *tw_probe_packet(const struct tw_probe *probe) {
    return tw_packet_begin(probe->source, probe->instance);
}

/* Tells the person recording, in one sentence with cause and remedy. */
void tw_probe_warn(const struct tw_probe *probe, const char *format, ...) TW_PRINTF(2, 3);

/* Passes tasks to the session's other probes, so that they get named. */
void tw_probe_announce_tasks(const struct tw_probe *probe, const struct tw_task *tasks,
                             size_t n_tasks);
