/* A data source that the host has registered. The slots are static, so a stale handle is safe. */
#pragma once

#include "producer/sdk/source/source.h"

struct tw_data_source {
    struct tw_source source;
    /* These change only while it has no instance. */
    struct tw_source_type type;
    struct tw_data_source_options options;
    char name[TW_SOURCE_NAME_BYTES];
    struct tw_bytes descriptor; /* under the lock */
};

/* The slot that a handle names, whoever has it now. */
static inline struct tw_instance *tw_data_source_slot(struct tw_data_source *source,
                                                      uint64_t handle) {
    return &source->source.instances[handle % TW_MAX_INSTANCES];
}
