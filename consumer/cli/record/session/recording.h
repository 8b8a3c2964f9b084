/* One recording, from connecting until the last byte is in the output. The main thread owns it.
 *
 * It has one loop, which serves the consumer, signals and the clock, so that it heeds a signal
 * whatever it is waiting for. If the daemon or the link to it is lost, it resumes the session over
 * a new connection, takes the output back to where the daemon had got, and asks again for whatever
 * was under way. */
#pragma once

#include "consumer/cli/config/request.h"
#include "consumer/cli/daemon/outage.h"
#include "consumer/cli/process/held.h"
#include "consumer/cli/process/probes.h"
#include "consumer/cli/process/resolver.h"
#include "consumer/cli/process/signals.h"
#include "consumer/cli/record/session/snapshots.h"
#include "consumer/cli/summary/categories.h"
#include "consumer/cli/summary/sources.h"
#include "consumer/cli/summary/summary.h"
#include "consumer/cli/support/output.h"
#include "proto/tracewire/catalog.pb.h"

enum tw_recording_outcome {
    TW_RECORDING_WHOLE,
    TW_RECORDING_CUT_SHORT, /* what the output holds is worth keeping */
    TW_RECORDING_FAILED,    /* it never began, or the output cannot be written */
};

struct tw_recording {
    /* Set by the caller. */
    struct tw_session_config config;
    struct tw_output output;
    struct tw_snapshots snapshots; /* in place of the output, for snapshot triggers */
    int copy_fd;                   /* gets what the output gets, or is -1 */
    uint32_t reconnect_ms;
    bool needs_sampler; /* a private one does not go on without it */
    bool needs_agent;   /* likewise, and brings it into its subject */
    bool wants_parts;   /* of a rotated session, joined in the output */
    bool prints_profile;
    bool is_in_background;

    /* The results. */
    enum tw_recording_outcome outcome;
    struct tw_error error; /* unless it is whole */
    struct tw_sources sources;
    struct tw_categories categories;
    struct tw_summary summary;
    uint64_t key;                   /* finds the session in the catalog; 0 with traced */
    bool was_cut_off;               /* from a daemon that has not given the session back */
    tracewire_CatalogSession parts; /* the entry of a rotated session, without its texts */
    uint64_t elapsed_ms;
    struct tw_child_end command_end;
    bool is_command_running;
    bool has_outlasted_command;
    bool lost_agent;  /* it left the watched process, which lived on */
    bool lost_probes; /* those that it started did not last */

    /* Its own. */
    struct tw_consumer *consumer;
    struct tw_outage_history outages;
    struct tw_consumer_download *download; /* of a remote session's parts */
    struct tw_resolver resolver;           /* before the output, if the session has the agent */
    uint64_t agent_due_ms;   /* when its start must be acknowledged; 0 if it is not awaited */
    char private_socket[48]; /* empty for the daemon */
    struct tw_held_command held;
    struct tw_probes probes;
    pid_t watched_pid;
    int watched_fd; /* or -1 */
    int signal_fd;
    unsigned n_pending;        /* operations begun and not done */
    unsigned n_queries;        /* likewise, for statistics and state */
    unsigned n_agent_absences; /* answers of the service that no longer list it */
    bool has_command;
    bool has_loaded_agent; /* into the watched process, so it detaches it too */
    bool has_watched_ended;
    bool has_service;
    bool is_live;
    bool is_keep_answered;
    bool is_kept;
    bool has_started;
    bool has_announced;
    uint64_t began_ms;
    uint64_t tick_at_ms;
};

#define TW_RECORDING_INIT                                                                          \
    { .output.fd = -1, .copy_fd = -1, .watched_fd = -1 }

static inline bool tw_recording_is_private(const struct tw_recording *recording) {
    return recording->private_socket[0] != '\0';
}

/* Whether its config has the agent, whose stacks go through the resolver. */
static inline bool tw_recording_has_agent(const struct tw_recording *recording) {
    return tw_config_has_source(tw_bytes_span(&recording->config.encoded),
                                tw_span_of_text(TW_AGENT_SOURCE));
}

/* Whether a remote daemon would wait for us if we left. */
static inline bool tw_recording_is_held(const struct tw_recording *recording) {
    return recording->is_kept && tw_service_is_remote();
}

/* The command may still be running afterwards, if the session ended first. */
void tw_recording_run(struct tw_recording *recording);

void tw_recording_deinit(struct tw_recording *recording);
