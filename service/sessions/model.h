/* The objects of the service, and how they hang together. All belong to the loop's thread, and
 * none knows of sockets or SQL.
 *
 *   broker ── producers ── sources
 *      │          └─ members ── instances     a member is one producer's part in one session
 *      └──── sessions ─┘
 *                 ├─ targets                  its buffers
 *                 └─ consumer                 at most one, which may come and go
 */
#pragma once

#include "common/base/hash.h"
#include "proto/perfetto/consumer_port.pb.h"
#include "proto/perfetto/data_source_descriptor.pb.h"
#include "service/access/audit.h"
#include "service/access/quota.h"
#include "service/catalog/catalog.h"
#include "service/config/history.h"
#include "service/config/plan.h"
#include "service/loop/loop.h"
#include "service/output/journal.h"
#include "service/output/machine.h"
#include "service/output/pump.h"
#include "service/output/tally.h"
#include "service/sessions/keeping/grace.h"
#include "service/shm/memory.h"
#include "service/state/value.h"
#include "service/state/vault.h"

struct tw_session;
struct tw_client;

struct tw_limits {
    uint32_t max_sessions;
    uint32_t max_producers;
    struct tw_quotas user;
};

struct tw_totals {
    uint64_t bytes_written, dropped_events, lost_chunks;
};

struct tw_broker {
    struct tw_loop *loop;
    struct tw_limits limits;
    struct tw_catalog *catalog; /* or NULL */
    struct tw_audit audit;

    /* Only a daemon's sessions outlive it. */
    const struct tw_vault *vault;
    struct tw_worker *reserver; /* of space in buffers' files */
    struct tw_value_file ids;
    struct tw_boot_id boot_id;
    uint64_t lineage, run; /* see SavedIds */
    bool is_recovering;    /* consumers wait */

    struct tw_producer *producers;
    struct tw_session *sessions;
    struct tw_target **targets;         /* by buffer id */
    struct tw_remote_machine *machines; /* by id */
    uint32_t n_network_peers;
    uint32_t n_producers, n_sessions, n_sources, n_targets;
    uint64_t last_producer_id, last_session_id, last_instance_id, last_flush_id;
    uint16_t last_buffer_id;

    uint64_t started_ns; /* CLOCK_REALTIME */
    uint64_t n_producers_seen, n_sessions_seen;
    struct tw_totals of_freed_sessions;
    uint64_t chunks_refused, patches_refused; /* before they reached any buffer */
    bool is_locked_down;                      /* only producers of the service's own uid */
    bool is_closing;
    struct tw_history triggers, guarded_names;
    struct tw_boost *unboosted; /* the loop's scheduling before any session raised it */
};

/* A registered data source. */
struct tw_source {
    struct tw_source *prev, *next;
    struct tw_bytes descriptor;
    perfetto_DataSourceDescriptor fields; /* points into `descriptor` */
};

/* A writer of a producer that has no ledger. */
struct tw_registration {
    uint16_t buffer_id; /* 0 while unregistered */
    uint16_t generation;
    bool was_unregistered;
};

struct tw_producer {
    struct tw_producer *prev, *next;
    struct tw_broker *broker;
    /* Queues a command, and takes over `passed_fd` unless that is -1. Never calls back. */
    void (*send)(struct tw_producer *producer, const perfetto_Command *command, int passed_fd);

    struct tw_identity identity;
    struct tw_remote_machine *machine; /* NULL on the host */
    char *name, *sdk_version;
    bool is_emulated; /* it came over a network, and sends its chunks in its commits */
    bool wants_scraping;
    bool leaves_gap;  /* another may stand in for it, once it has gone */
    bool is_rejoined; /* it brings memory that it shared with an earlier run */
    uint32_t wished_bytes, wished_page_bytes;
    struct tw_memory memory;
    struct tw_registration *writers; /* by writer id */
    size_t n_writers;

    struct tw_source *sources;
    size_t n_sources, descriptor_bytes;
    struct tw_member *members;
};

enum tw_instance_state {
    TW_INSTANCE_CONFIGURED,
    TW_INSTANCE_STARTING, /* owes an acknowledgement, like STOPPING */
    TW_INSTANCE_STARTED,
    TW_INSTANCE_STOPPING,
    TW_INSTANCE_STOPPED,
    TW_N_INSTANCE_STATES,
};

/* One data source running for one entry of a config. */
struct tw_instance {
    struct tw_instance *prev, *next;
    struct tw_member *member;
    const struct tw_wanted *wanted;
    uint64_t id;
    enum tw_instance_state state;
    uint32_t duration_ms; /* as it was told at setup */
    bool acks_start, acks_stop, takes_flushes, takes_clears;
    bool is_refused; /* by its producer, which still acknowledges */
};

/* Lasts until the producer or the session goes, and with it the right to write. */
struct tw_member {
    struct tw_member *prev, *next; /* of the session */
    struct tw_member *prev_of_producer, *next_of_producer;
    struct tw_producer *producer;
    struct tw_session *session;
    struct tw_instance *instances;
    struct tw_flush_wait *flush_waits; /* oldest first */
    bool may_write[TW_MAX_BUFFERS];
    bool is_slowed;    /* some of its committed chunks are kept from it */
    size_t turn_bytes; /* how much it may write between clears; 0 for any amount */
    uint64_t bytes_stored, bytes_at_clear;
};

struct tw_target {
    struct tw_session *session;
    struct tw_buffer *buffer;
    const perfetto_TraceConfig_BufferConfig *config;
    uint16_t id;           /* service-wide; 0 in a clone, which nobody writes */
    uint64_t last_turn_at; /* in bytes written */
};

enum tw_session_state {
    TW_SESSION_NONE,
    TW_SESSION_CONFIGURED,
    TW_SESSION_STARTED,
    TW_SESSION_STOPPING,  /* waits for acknowledgements */
    TW_SESSION_FINISHING, /* completes its file */
    TW_SESSION_ENDED,     /* can still be read */
    TW_N_SESSION_STATES,
};

enum tw_read_kind {
    TW_READ_ONCE,   /* one pass */
    TW_READ_FOLLOW, /* a pass whenever there is data, until the end */
    TW_READ_FILE,   /* a pass each period, and one at the end */
};

struct tw_readback {
    struct tw_pump *pump; /* NULL when nobody is reading */
    struct tw_pump_source source;
    enum tw_read_kind kind;
    bool wants_pass, is_in_pass, is_last_pass;
    bool saw_end; /* the pass began after the session stopped, so it closes with statistics */
    size_t target_index;
    uint64_t file_bytes; /* once the file is closed, like the next */
    bool is_file_cut;
    bool has_read_header, are_stats_due;
    uint64_t safe_bytes;      /* of the output, when last all of it was safe */
    struct tw_file_tail tail; /* of its file, as of then */
    struct tw_bytes progress; /* a SavedProgress, as of then */
    uint64_t unsettled_bytes; /* gathered since */
};

/* The files that let the next daemon take a session up. */
struct tw_saved {
    const struct tw_shelf *shelf; /* NULL if it has none */
    struct tw_value_file description, progress;
    struct tw_timer timer;
    struct tw_boot_id boot_id; /* in which it recorded */
    bool is_named;             /* no longer a draft */
    bool are_files_kept;       /* when it is freed */
};

struct tw_absentee {
    uint64_t token;
    int32_t pid;
    UT_hash_handle hh;
};

/* What a restored session waits for, and what it does then. */
struct tw_absence {
    struct tw_absentee *producers;
    uint64_t deadline_ns;
    bool stops_at_end;
};

enum tw_part_phase {
    TW_PART_OPEN,
    TW_PART_RESTARTING, /* its writers are; nothing is read meanwhile */
    TW_PART_CLOSING,
};

/* A trace on its way into the catalog. */
struct tw_storing {
    struct tw_trace_label label; /* of no kind for a session that is not stored */
    bool is_whole;               /* its file is, and only has to be filed */
    struct tw_catalog_query *query;
    struct tw_filing filing;

    /* Under rotation: */
    enum tw_part_phase phase;
    struct tw_timer tick;
    uint64_t part_end_ms;
};

struct tw_throttle {
    struct tw_timer progress_check; /* runs for as long as any producer is slowed */
    uint64_t bytes_read;            /* since the last check */
    uint64_t spare_bytes; /* where the buffers are kept; 0 if not asked since the last batch */
    bool is_stalled;
};

struct tw_session {
    struct tw_session *prev, *next;
    struct tw_broker *broker;
    uint64_t id;
    uint64_t key; /* random, below 2^63; names it in the catalog, whichever run of the daemon */
    int64_t uuid_msb, uuid_lsb;
    struct tw_principal owner;
    struct tw_plan plan;

    enum tw_session_state state;
    bool is_clone;
    bool is_released; /* to be freed as soon as it has ended */
    bool is_owned;    /* by the daemon: it needs no consumer, and its trace is stored at its end */
    bool is_drop_in;  /* owned, and started from a file in the config folder */
    bool is_interrupted; /* its daemon died, and it was not one to be resumed */
    bool is_kept;        /* its consumer means to resume it after a restart */
    int32_t keeper_pid;
    struct tw_client *consumer;
    char *detach_key;
    struct tw_error failure;
    uint64_t created_ns, started_ns, ended_ns; /* CLOCK_REALTIME */

    struct tw_target *targets;
    size_t n_targets;
    uint32_t next_sequence_id;
    struct tw_member *members;
    uint32_t n_members, n_instances, n_instances_in[TW_N_INSTANCE_STATES];
    bool were_all_started;

    struct tw_flush *flushes;
    uint32_t n_flushes;
    struct tw_cloning *clonings;
    struct tw_trigger_hit *trigger_hits; /* snapshot triggers, until their snapshots are filed */
    uint32_t n_trigger_hits;
    bool was_triggered;
    uint64_t last_snapshot_ns; /* CLOCK_BOOTTIME */
    struct tw_flight *flight;  /* the flight recorder's, once it has been needed */

    struct tw_journal journal;
    struct tw_tally tally;
    struct tw_readback readback;
    struct tw_throttle throttle;
    struct tw_saved saved;
    struct tw_absence absence;
    struct tw_grace grace;
    struct tw_storing store;
    struct tw_timer deadline, stop_timeout, slow_start;
    struct tw_timer flush_tick, write_tick, clear_tick, snapshot_tick;
    struct tw_timer ring_turn, ring_watch;
    size_t turned_bytes; /* the largest turn that `ring_turn` is due for */
};

/* How the service answers a consumer later. None of these calls back. */
struct tw_client_events {
    void (*session_ended)(struct tw_client *consumer, const char *error);
    void (*flushed)(struct tw_client *consumer, uint64_t token, bool succeeded);
    void (*cloned)(struct tw_client *consumer, const perfetto_CloneSessionResponse *response);
    void (*observed)(struct tw_client *consumer, const perfetto_ObservableEvents *events);
};

/* A consumer. The name tw_consumer belongs to the library at the other end of its socket. */
struct tw_client {
    struct tw_broker *broker;
    const struct tw_client_events *events;
    struct tw_principal principal;
    uint32_t observed; /* a mask of perfetto_EventType */
    struct tw_session *session;
    struct tw_cloning *cloning;
};

static inline bool tw_target_discards(const struct tw_target *target) {
    return target->config->fill_policy == perfetto_TraceConfig_BufferConfig_FillPolicy_DISCARD;
}

static inline bool tw_session_is_live(const struct tw_session *session) {
    return session->state == TW_SESSION_CONFIGURED || session->state == TW_SESSION_STARTED;
}

static inline bool tw_session_has_stopped(const struct tw_session *session) {
    return session->state >= TW_SESSION_FINISHING;
}

static inline struct tw_span tw_session_name(const struct tw_session *session) {
    return session->plan.config.unique_session_name;
}

/* The session's consumer, if it has one that subscribes to this kind of event. */
static inline struct tw_client *tw_session_observer(const struct tw_session *session,
                                                    perfetto_EventType type) {
    return session->consumer && session->consumer->observed & type ? session->consumer : NULL;
}

static inline bool tw_client_owns(const struct tw_client *consumer,
                                  const struct tw_session *session) {
    return tw_is_same_user(&session->owner, &consumer->principal);
}
