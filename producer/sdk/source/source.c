#include "producer/sdk/source/source.h"

#include <errno.h>

#include "common/wire/reader.h"

/* Of DataSourceConfig. */
enum {
    CONFIG_TARGET_BUFFER = 2,
    CONFIG_SESSION_ID = 4
};

void tw_registry_add(struct tw_registry *registry, struct tw_source *source) {
    source->index = registry->n_sources;
    for (size_t slot = 0; slot < TW_MAX_INSTANCES; slot++)
        source->instances[slot].source = source;
    registry->sources[registry->n_sources++] = source;
}

struct tw_source *tw_registry_find(const struct tw_registry *registry, struct tw_span name) {
    for (size_t i = 0; i < registry->n_sources; i++)
        if (tw_span_is(name, registry->sources[i]->type->name))
            return registry->sources[i];
    return NULL;
}

struct tw_instance *tw_registry_next_instance(const struct tw_registry *registry,
                                              const struct tw_connection *connection,
                                              const struct tw_instance *previous) {
    size_t i =
        previous ? previous->source->index * TW_MAX_INSTANCES + tw_instance_slot(previous) + 1 : 0;
    for (; i < registry->n_sources * TW_MAX_INSTANCES; i++) {
        struct tw_instance *instance =
            &registry->sources[i / TW_MAX_INSTANCES]->instances[i % TW_MAX_INSTANCES];
        if (instance->connection == connection)
            return instance;
    }
    return NULL;
}

void tw_registry_disown(struct tw_registry *registry) {
    for (size_t i = 0; i < registry->n_sources; i++) {
        struct tw_source *source = registry->sources[i];
        for (size_t slot = 0; slot < TW_MAX_INSTANCES; slot++)
            tw_latch_forget_borrowers(&source->instances[slot].latch);
        source->type->on_fork();
    }
}

static void attach(struct tw_instance *instance, struct tw_connection *connection) {
    instance->connection = connection;
    instance->serial = ++instance->source->last_epoch;
    instance->tally =
        tw_arbiter_open_tally(&connection->arbiter, instance->buffer_id, instance->session_id);
}

int tw_source_set_up(struct tw_source *source, struct tw_connection *connection, uint64_t id,
                     struct tw_span config) {
    const uint64_t buffer_id = tw_wire_find(config, CONFIG_TARGET_BUFFER).value;
    const uint64_t session_id = tw_wire_find(config, CONFIG_SESSION_ID).value;
    if (buffer_id > TW_MAX_BUFFER_ID)
        return -EINVAL;

    struct tw_instance *vacant = NULL;
    for (size_t slot = 0; slot < TW_MAX_INSTANCES; slot++) {
        struct tw_instance *instance = &source->instances[slot];
        if (instance->connection == connection && instance->is_inherited &&
            instance->buffer_id == buffer_id && instance->session_id == session_id) {
            instance->is_inherited = false;
            instance->id = id;
            return 0;
        }
        if (!instance->connection && !vacant)
            vacant = instance;
    }
    if (!vacant)
        return -EUSERS;

    tw_bytes_clear(&vacant->config);
    tw_bytes_append(&vacant->config, config.data, config.size);
    if (vacant->config.failed)
        return -ENOMEM;
    vacant->id = id;
    vacant->session_id = session_id;
    vacant->buffer_id = (uint32_t)buffer_id;
    vacant->is_inherited = false;
    attach(vacant, connection);
    return 0;
}

void tw_source_count_drop(struct tw_source *source, uint32_t instances, enum tw_drop_cause cause) {
    for (size_t slot = 0; slot < TW_MAX_INSTANCES; slot++) {
        struct tw_instance *instance = &source->instances[slot];
        if ((instances >> slot & 1) && tw_latch_enter(&instance->latch)) {
            tw_tally_add(instance->tally, cause, 1);
            tw_latch_leave(&instance->latch);
        }
    }
}

/* The epoch comes after on_start(), so all that the source switches on takes effect at once, and
 * before `running`, so whoever is told that the instance runs can write to it. */
void tw_instance_start(struct tw_instance *instance) {
    struct tw_source *source = instance->source;
    if (tw_instance_is_running(instance))
        return;
    tw_latch_open(&instance->latch);
    source->type->on_start(instance);
    atomic_store(&instance->epoch, ++source->last_epoch);
    atomic_fetch_or(&source->running, UINT32_C(1) << tw_instance_slot(instance));
}

void tw_instance_clear_state(struct tw_instance *instance) {
    if (tw_instance_is_running(instance))
        atomic_store(&instance->epoch, ++instance->source->last_epoch);
}

void tw_instance_end(struct tw_instance *instance) {
    struct tw_source *source = instance->source;
    if (tw_instance_is_running(instance)) {
        atomic_fetch_and(&source->running, ~(UINT32_C(1) << tw_instance_slot(instance)));
        atomic_store(&instance->epoch, 0);
        tw_latch_close(&instance->latch);
        source->type->on_stop(instance);
    }
    tw_bytes_deinit(&instance->config);
    instance->connection = NULL;
}

void tw_instance_inherit(struct tw_instance *instance, struct tw_connection *connection) {
    tw_latch_close(&instance->latch);
    instance->is_inherited = true;
    attach(instance, connection);
    if (tw_instance_is_running(instance))
        tw_latch_open(&instance->latch);
}
