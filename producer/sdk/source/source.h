/* Data sources and their instances: one instance for each time that a session asks for a source.
 *
 * The SDK's thread sets instances up, starts and stops them. Other threads load `epoch` and
 * `running` freely, and read the rest of an instance only from inside its latch. Instances live in
 * fixed slots, so a pointer to one is always safe to hold; `serial` tells whose slot it now is. */
#pragma once

#include "producer/sdk/link/writer.h"

enum {
    TW_MAX_INSTANCES = 16, /* of each source; a set of them is a mask of slots */
};

struct tw_instance {
    /* 0 unless it is running. It changes when writers must restart their incremental state, and
     * never repeats, so one comparison tells a writer that all it knows still holds. */
    _Atomic uint64_t epoch;
    struct tw_latch latch; /* open while it is running */
    uint64_t serial;
    struct tw_connection *connection; /* NULL in a free slot */
    struct tw_ledger_tally *tally;
    uint32_t buffer_id;
    struct tw_bytes config; /* a DataSourceConfig */

    struct tw_source *source;
    uint64_t id; /* the service's */
    uint64_t session_id;
    bool is_inherited; /* from the parent process, and the service has yet to give it an id */
};

struct tw_source_type {
    const char *name;

    /* Optional. On the SDK's thread: appends the source's own fields to its descriptor. */
    void (*describe)(struct tw_bytes *descriptor);

    /* On the SDK's thread: just before writers can use the instance, and once they cannot. */
    void (*on_start)(struct tw_instance *instance);
    void (*on_stop)(struct tw_instance *instance);

    /* In a forked child, as the only thread: the source's next use must resume the runtime. */
    void (*on_fork)(void);

    /* Each thread that uses the source gets this much zeroed memory, until it exits. */
    size_t local_bytes;
    void (*on_thread_exit)(void *local);
};

struct tw_source {
    const struct tw_source_type *type;
    size_t index; /* in its registry */
    _Atomic uint32_t running;
    _Atomic uint32_t revision; /* raised by any thread when `describe` has more to say */
    uint64_t last_epoch;
    struct tw_instance instances[TW_MAX_INSTANCES];
};

struct tw_registry {
    struct tw_source *sources[TW_MAX_SOURCES];
    size_t n_sources;
};

/* There is room, and `source` outlives the registry. */
void tw_registry_add(struct tw_registry *registry, struct tw_source *source);

struct tw_source *tw_registry_find(const struct tw_registry *registry, struct tw_span name);

/* The instance on `connection` that follows `previous`, or the first after NULL. */
struct tw_instance *tw_registry_next_instance(const struct tw_registry *registry,
                                              const struct tw_connection *connection,
                                              const struct tw_instance *previous);

#define TW_FOR_EACH_INSTANCE(instance, registry, connection)                                       \
    for (struct tw_instance * (instance) = NULL;                                                   \
         ((instance) = tw_registry_next_instance(registry, connection, instance));)

/* In a forked child. */
void tw_registry_disown(struct tw_registry *registry);

/* Makes the instance that `config` asks for, or gives `id` to the inherited one that it describes.
 * Returns -EUSERS if the source has no free slot, -EINVAL or -ENOMEM. */
int tw_source_set_up(struct tw_source *source, struct tw_connection *connection, uint64_t id,
                     struct tw_span config);

/* From any thread or signal handler: counts one event as dropped in each of `instances`. */
void tw_source_count_drop(struct tw_source *source, uint32_t instances, enum tw_drop_cause cause);

static inline unsigned tw_instance_slot(const struct tw_instance *instance) {
    return (unsigned)(instance - instance->source->instances);
}

static inline bool tw_instance_is_running(const struct tw_instance *instance) {
    return atomic_load(&instance->epoch) != 0;
}

void tw_instance_start(struct tw_instance *instance);

void tw_instance_clear_state(struct tw_instance *instance);

/* Stops it, if it is running, and frees its slot. */
void tw_instance_end(struct tw_instance *instance);

/* Carries a parent's instance over to the child's connection. Safe in a signal handler. */
void tw_instance_inherit(struct tw_instance *instance, struct tw_connection *connection);
