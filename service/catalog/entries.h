/* What the catalog is told. Times are nanoseconds since the Unix epoch. */
#pragma once

#include "proto/span.h"
#include "service/access/principal.h"

struct tw_session_entry {
    uint64_t id;       /* within this run of the service */
    const char *state; /* a constant */
    bool is_resumable; /* by the next daemon, should this one go */
    struct tw_span name, config, error, trace_stats;
    uint32_t owner_uid;
    struct tw_span owner_name; /* of a remote owner */
    int64_t uuid_msb, uuid_lsb;
    uint64_t created_ns, started_ns, ended_ns; /* 0 until reached */
    uint64_t producers, bytes_written, dropped_events, lost_chunks;
};

struct tw_event_entry {
    const char *kind; /* a constant */
    struct tw_span name, detail;
};

struct tw_instance_entry {
    uint64_t id;
    bool has_ended;
    struct tw_span producer_name, data_source;
    int32_t pid;
    uint32_t uid;
};

struct tw_attach_entry {
    const char *method;            /* a constant */
    struct tw_span library, error; /* no error means success */
    int32_t pid;
    uint32_t client_uid, reporter_uid;
};

struct tw_audit_entry {
    uint32_t uid;              /* or TW_NO_UID */
    const char *role, *action; /* constants */
    struct tw_span name, address, detail;
    bool is_refusal;
    uint64_t count;
};

/* Who asks, and how far service/access lets this question go. */
struct tw_asker {
    struct tw_principal user;
    bool reaches_all; /* rather than the user's own sessions */
    bool sees_all;    /* may know that the others exist */
};

/* How much of the past is kept. 0 is no limit, so all zeros removes nothing. */
struct tw_retention {
    uint64_t max_age_ms, max_sessions, max_bytes;
};

#define TW_DEFAULT_RETENTION                                                                       \
    ((struct tw_retention){UINT64_C(30) * 24 * 3600 * 1000, 100000, UINT64_C(4) << 30})
