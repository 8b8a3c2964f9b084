/* The data sources of the process. Everything here is done under the lock. */
#pragma once

#include "producer/sdk/source/source.h"

struct tw_registry {
    struct tw_source *sources[TW_MAX_SOURCES]; /* by their index; NULL where there is none */
    uint64_t last_id;
    uint32_t version; /* raised by each change that a caller may want to wait for */
    bool has_refused; /* a source, for want of a slot, and none has been freed since */
};

void tw_registry_add(struct tw_registry *registry, struct tw_source *source);

/* Among those that are not leaving. */
struct tw_source *tw_registry_find(const struct tw_registry *registry, struct tw_span name);

/* The instance that follows `previous`, or the first after NULL: on `connection`, or on any if that
 * is NULL. */
struct tw_instance *tw_registry_next_instance(const struct tw_registry *registry,
                                              const struct tw_connection *connection,
                                              const struct tw_instance *previous);

#define TW_FOR_EACH_INSTANCE(instance, registry, connection)                                       \
    for (struct tw_instance * (instance) = NULL;                                                   \
         ((instance) = tw_registry_next_instance(registry, connection, instance));)

/* Moves every stop along, and removes the leaving sources that have no instance left. Returns how
 * many milliseconds may pass before the next call, or -1. */
int tw_registry_step(struct tw_registry *registry);

/* In a forked child. */
void tw_registry_disown(struct tw_registry *registry);

/* The shorter of two waits, of which -1 is the longest. */
static inline int tw_sooner(int a_ms, int b_ms) {
    return (unsigned)a_ms < (unsigned)b_ms ? a_ms : b_ms;
}
