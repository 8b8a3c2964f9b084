/* The host's daemon, as one thread of the agent sees it. It connects when it is needed, and again
 * after a restart. Every call blocks, and fails with -EAGAIN while there is no daemon. */
#pragma once

#include <tracewire-consumer.h>

#include "common/base/error.h"
#include "proto/span.h"

/* All zeros is not connected yet. */
struct tw_daemon {
    struct tw_consumer *consumer;
};

void tw_daemon_deinit(struct tw_daemon *daemon);

/* What the catalog knows of the newest session of a name. */
struct tw_daemon_session {
    int64_t id; /* 0 if there has been none */
    bool is_live;
    bool is_of_this_boot;   /* by the wall clock */
    uint64_t n_traces;      /* stored now */
    uint64_t n_traces_ever; /* with those that retention took */
    uint64_t trace_bytes;
    uint64_t n_producers; /* that ever ran one of its data sources */
    char error[256];
};

int tw_daemon_find(struct tw_daemon *daemon, const char *name, struct tw_daemon_session *session,
                   struct tw_error *error);

struct tw_daemon_trace {
    int64_t session_id;
    int64_t id; /* 0 for none */
    uint64_t bytes;
    uint64_t stored_boot_ns; /* by the wall clock; 0 if that was before this boot */
    char trigger[128];
};

/* The session's first snapshot after `trace_id` that a trigger caused. */
int tw_daemon_next_triggered(struct tw_daemon *daemon, int64_t session_id, int64_t trace_id,
                             struct tw_daemon_trace *trace, struct tw_error *error);

int tw_daemon_start(struct tw_daemon *daemon, const char *name, struct tw_span config,
                    struct tw_error *error);

/* Succeeds too if the session is over already. */
int tw_daemon_stop(struct tw_daemon *daemon, const char *name, struct tw_error *error);

/* `trigger_boot_ns` is as for tw_consumer_store_snapshot_around(). */
int tw_daemon_snapshot(struct tw_daemon *daemon, const char *name, uint64_t trigger_boot_ns,
                       struct tw_daemon_trace *trace, struct tw_error *error);

/* Keeps retention away. An upload pins again, so a failure here only leaves a gap. */
bool tw_daemon_pin(struct tw_daemon *daemon, int64_t session_id, int64_t trace_id);

/* 1 if any of the session's stored traces is pinned, else 0. */
int tw_daemon_has_pin(struct tw_daemon *daemon, int64_t session_id, struct tw_error *error);

/* Gives TracingServiceState, lent until the next call. */
int tw_daemon_get_state(struct tw_daemon *daemon, struct tw_span *state, struct tw_error *error);
