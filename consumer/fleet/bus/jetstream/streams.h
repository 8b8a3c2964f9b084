/* Making the streams, and keeping them within bounds. */
#pragma once

#include "consumer/fleet/bus/bus.h"

/* Zero keeps what an existing stream has, and gives a new one the default. */
struct tw_bus_limits {
    uint32_t n_replicas;          /* 3 in a cluster, else 1 */
    uint64_t max_trace_bytes;     /* as many as the server allows; when full, uploads wait */
    uint64_t max_age_ms;          /* of traces and reports: 7 days */
    uint64_t duplicate_window_ms; /* 120 s */
};

/* Creates the streams that are missing. A host that is not permitted to goes on if they exist, and
 * otherwise gets -ENOENT. With `limits`, also changes those that exist. */
int tw_bus_ensure_streams(struct tw_bus *bus, const struct tw_bus_limits *limits,
                          struct tw_error *error);

struct tw_bus_stream_state {
    uint64_t n_records, n_bytes;
    uint64_t first_sequence, last_sequence;
    uint64_t created_ns; /* differs if the stream was made anew, and its sequences with it */
    uint64_t max_age_ns; /* 0 is for ever */
    uint32_t n_replicas;
    char leader[128]; /* the server's name; may be empty outside a cluster */
};

int tw_bus_stream_state(struct tw_bus *bus, enum tw_bus_stream stream,
                        struct tw_bus_stream_state *state, struct tw_error *error);

/* Drops the jobs stream's records before `sequence`, which it must hold. For a moment the stream
 * takes no new ones; if this is cut short, that lasts until it is called again. One at a time. */
int tw_bus_drop_jobs_before(struct tw_bus *bus, uint64_t sequence, struct tw_error *error);
