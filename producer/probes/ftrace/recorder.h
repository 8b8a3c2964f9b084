/* An instance at work: it records the union of what its sessions ask for, from the first that joins
 * until the last leaves.
 *
 * Sessions share one recorder, so that there is one marker file and an event is stored once. A
 * session whose settings would affect the others has its own. */
#pragma once

#include "producer/probes/ftrace/drain.h"
#include "producer/probes/ftrace/tracefs/instance.h"

struct tw_ftrace_recorder {
    struct tw_tracefs_instance instance;
    struct tw_ftrace_formats *formats;
    struct tw_ftrace_drain *drain;
    struct tw_ftrace_session *sessions;
    uint32_t n_cpus;
    uint32_t buffer_kib;             /* only grows, since shrinking discards events */
    bool copies_markers;             /* from the top-level marker file */
    uint8_t n_users[UINT16_MAX + 1]; /* by event id */
};

/* Gives the session a recorder and a decoder, and starts its events. Leave also after a failure. */
int tw_ftrace_recorder_join(struct tw_ftrace_session *session, const struct tw_tracefs *tracefs,
                            struct tw_error *error);

void tw_ftrace_recorder_leave(struct tw_ftrace_session *session);
