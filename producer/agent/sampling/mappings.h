/* The process's executable mappings, for one sampler's thread. All zeros is none. */
#pragma once

#include "common/sampling/mapping.h"
#include "producer/agent/sampling/self.h"

struct tw_own_mapping {
    struct tw_raw_mapping raw;
    bool is_written; /* the trace has it */
};

struct tw_own_mappings {
    struct tw_descriptor file;
    struct tw_bytes text;         /* holds the paths */
    struct tw_own_mapping *items; /* by address */
    size_t count;
    bool has_unwritten;
};

/* Keeps the old ones if it fails. */
void tw_own_mappings_refresh(struct tw_own_mappings *mappings);

const struct tw_own_mapping *tw_own_mappings_find(const struct tw_own_mappings *mappings,
                                                  uint64_t address);

void tw_own_mappings_deinit(struct tw_own_mappings *mappings);
