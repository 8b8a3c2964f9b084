/* Data sources and their instances: one instance for each time that a session asks for a source.
 *
 * The SDK's thread takes instances through their phases, under the lock. Other threads load `epoch`
 * and `running` freely, and read the rest of an instance only from inside its latch. Sources and
 * instances live in fixed slots, so a pointer to one is always safe to hold; `serial` tells whose
 * slot it now is. */
#pragma once

#include "producer/sdk/link/writer.h"
#include "producer/sdk/source/config_fields.h"
#include "producer/sdk/source/interceptor.h"

enum {
    TW_MAX_INSTANCES = 16
}; /* of each source; a set of them is a mask of slots */

enum tw_instance_phase {
    TW_INSTANCE_FREE,
    TW_INSTANCE_SET_UP,
    TW_INSTANCE_RUNNING,
    TW_INSTANCE_STOPPING, /* still writable, until its source says that it has finished */
    TW_INSTANCE_DRAINING, /* its last writers are leaving */
};

struct tw_instance {
    /* 0 unless it is writable. It changes when writers must restart their incremental state, and
     * never repeats, so one comparison tells a writer that all it knows still holds. */
    _Atomic uint64_t epoch;
    struct tw_latch latch; /* open while it is writable */
    /* Threads that are beginning a packet. They read the instance, so a stop must outwait them. */
    _Atomic uint32_t n_beginning;
    _Atomic uint64_t serial;
    struct tw_connection *connection; /* a reference; NULL in a free slot */
    struct tw_ledger_tally *tally;
    uint32_t buffer_id;
    struct tw_bytes config; /* a DataSourceConfig */
    void *state;            /* its source's */
    const struct tw_interceptor_options *interceptor;
    void *interceptor_state;

    _Atomic uint64_t finished_serial; /* stored by whichever thread finishes its stop */

    struct tw_source *source;
    enum tw_instance_phase phase;
    uint64_t id; /* the service's */
    uint64_t session_id;
    uint64_t deadline_ms; /* of a stop, or of an early instance */
    bool is_inherited;    /* from a parent process or a lost service, and has yet to get an id */
    bool is_early;        /* it was started before any session, which has yet to adopt it */
    bool owes_stop;       /* an acknowledgement */
};

enum tw_moment {
    TW_MOMENT_SETUP,
    TW_MOMENT_START,
    TW_MOMENT_FLUSH,
    TW_MOMENT_CLEAR,
    TW_MOMENT_STOP,
    TW_MOMENT_DESTROY,
};

/* Any of the functions may be NULL but `on_thread_exit`. */
struct tw_source_type {
    const char *name;

    /* On the SDK's thread: appends the source's own fields to its descriptor. */
    void (*describe)(const struct tw_source *source, struct tw_bytes *descriptor);

    /* On the SDK's thread: just before writers can use the instance, and once they cannot. */
    void (*on_start)(struct tw_instance *instance);
    void (*on_stop)(struct tw_instance *instance);

    /* Calls the host, without the lock. False at TW_MOMENT_STOP if the stop finishes later. */
    bool (*tell)(struct tw_instance *instance, enum tw_moment moment);

    /* Whether a session with this config wants all that an early instance has recorded. */
    bool (*may_adopt)(const struct tw_instance *early, struct tw_span config);

    /* Under the lock, once it has been unregistered. */
    void (*on_removed)(struct tw_source *source);

    /* In a forked child, as the only thread: the source's next use must resume the runtime. */
    void (*on_fork)(void);

    /* Each thread that uses the source gets this much zeroed memory, until it exits. */
    size_t local_bytes;
    void (*on_thread_exit)(void *local);

    /* On the thread that owns `local`: lets go of what it keeps for instances that have ended. */
    void (*sweep)(void *local);
};

struct tw_source {
    const struct tw_source_type *type;
    size_t index; /* in the registry and in each thread's state; fixed */
    _Atomic uint32_t running;
    _Atomic uint32_t revision; /* raised by any thread when `describe` has more to say */
    uint64_t last_epoch;
    uint64_t id;     /* of this registration */
    bool is_leaving; /* it is being unregistered */
    struct tw_instance instances[TW_MAX_INSTANCES];
};

/* Of every source, so that a thread sees with one load whether it has anything to sweep. */
extern _Atomic uint32_t tw_n_ended_instances;

static inline unsigned tw_instance_slot(const struct tw_instance *instance) {
    return (unsigned)(instance - instance->source->instances);
}

/* The instance as the host knows it. */
static inline uint64_t tw_instance_handle(const struct tw_instance *instance) {
    return atomic_load(&instance->serial) * TW_MAX_INSTANCES + tw_instance_slot(instance);
}

struct tw_instance_info tw_instance_info_of(const struct tw_instance *instance, void *user,
                                            void *state);

/* Gives `id` to the inherited instance that answers to `config`, if there is one. */
bool tw_source_reclaim(struct tw_source *source, const struct tw_connection *connection,
                       uint64_t id, struct tw_span config);

/* Makes the instance that `config` asks for, or gives `id` to the inherited or early one that
 * answers to it. Returns -EUSERS if the source has no free slot, -EINVAL or -ENOMEM. */
int tw_source_set_up(struct tw_source *source, struct tw_connection *connection, uint64_t id,
                     struct tw_span config, const struct tw_interceptor_options *interceptor);

/* Starts an instance that no session has asked for, and keeps its chunks until one adopts it. */
void tw_source_start_early(struct tw_source *source, struct tw_connection *connection,
                           uint64_t deadline_ms);

/* From any thread or signal handler: counts one event as dropped in each of `instances`. */
void tw_source_count_drop(struct tw_source *source, uint32_t instances, enum tw_drop_cause cause);

/* These four may call the host, and so let go of the lock for a while. */
void tw_instance_start(struct tw_instance *instance);
void tw_instance_flush(struct tw_instance *instance);
void tw_instance_clear_state(struct tw_instance *instance);
void tw_instance_stop(struct tw_instance *instance);

/* Takes a stop as far as it can go now, which frees the slot in the end. Returns how many
 * milliseconds may pass before the next call, or -1. */
int tw_instance_step(struct tw_instance *instance);

/* Carries a parent's instance over to the child's connection. Safe in a signal handler. */
void tw_instance_inherit(struct tw_instance *instance, struct tw_connection *connection);

/* Its service has gone. It runs on, and waits for the next one to give it an id. */
void tw_instance_carry(struct tw_instance *instance);

/* From inside the latch. `private_bytes` is the most that the writer puts in one chunk, should the
 * instance be intercepted. */
void tw_instance_open_writer(const struct tw_instance *instance, struct tw_writer *writer,
                             size_t private_bytes);

/* From inside the latch: gives the interceptor the packets that a private writer has finished. */
void tw_instance_intercept(const struct tw_instance *instance, struct tw_writer *writer);
