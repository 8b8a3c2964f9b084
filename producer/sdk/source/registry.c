#include "producer/sdk/source/registry.h"

void tw_registry_add(struct tw_registry *registry, struct tw_source *source) {
    /* Only once, since a thread may still be looking at a source that was here before. */
    for (size_t slot = 0; slot < TW_MAX_INSTANCES && source->id == 0; slot++)
        source->instances[slot].source = source;
    source->id = ++registry->last_id;
    source->is_leaving = false;
    registry->sources[source->index] = source;
    registry->version++;
}

struct tw_source *tw_registry_find(const struct tw_registry *registry, struct tw_span name) {
    for (size_t i = 0; i < TW_MAX_SOURCES; i++) {
        struct tw_source *source = registry->sources[i];
        if (source && !source->is_leaving && tw_span_is(name, source->type->name))
            return source;
    }
    return NULL;
}

struct tw_instance *tw_registry_next_instance(const struct tw_registry *registry,
                                              const struct tw_connection *connection,
                                              const struct tw_instance *previous) {
    size_t slot = previous ? tw_instance_slot(previous) + 1 : 0;
    for (size_t i = previous ? previous->source->index : 0; i < TW_MAX_SOURCES; i++, slot = 0) {
        for (; registry->sources[i] && slot < TW_MAX_INSTANCES; slot++) {
            struct tw_instance *instance = &registry->sources[i]->instances[slot];
            if (instance->connection && (!connection || instance->connection == connection))
                return instance;
        }
    }
    return NULL;
}

static bool has_instances(const struct tw_source *source) {
    for (size_t slot = 0; slot < TW_MAX_INSTANCES; slot++)
        if (source->instances[slot].connection)
            return true;
    return false;
}

int tw_registry_step(struct tw_registry *registry) {
    int wait_ms = -1;
    TW_FOR_EACH_INSTANCE(instance, registry, NULL) {
        if (instance->source->is_leaving)
            tw_instance_stop(instance);
        wait_ms = tw_sooner(wait_ms, tw_instance_step(instance));
    }
    for (size_t i = 0; i < TW_MAX_SOURCES; i++) {
        const struct tw_source *source = registry->sources[i];
        if (source && source->is_leaving && !has_instances(source)) {
            if (source->type->on_removed)
                source->type->on_removed(registry->sources[i]);
            registry->sources[i] = NULL;
            registry->has_refused = false;
            registry->version++;
        }
    }
    return wait_ms;
}

void tw_registry_disown(struct tw_registry *registry) {
    TW_FOR_EACH_INSTANCE(instance, registry, NULL) {
        tw_latch_forget_borrowers(&instance->latch);
    }
    for (size_t i = 0; i < TW_MAX_SOURCES; i++)
        if (registry->sources[i] && registry->sources[i]->type->on_fork)
            registry->sources[i]->type->on_fork();
}
