/* What one sequence has interned since it last restarted. All zeros is an empty one. */
#pragma once

#include "common/base/bytes.h"
#include "producer/probes/stacks/unwind/unwinder.h"

struct tw_dictionary {
    struct tw_dictionary_entry *entries;
    size_t size_bytes;
    uint64_t last_id;
    struct tw_bytes key;
    /* The InternedData that the packet being written must carry. Once it has `failed`, what the
     * reader knows is in doubt and the sequence must restart. */
    struct tw_bytes news;
};

void tw_dictionary_deinit(struct tw_dictionary *dictionary);

void tw_dictionary_clear(struct tw_dictionary *dictionary);

/* Whether it is time to restart the sequence. */
bool tw_dictionary_is_spent(const struct tw_dictionary *dictionary);

/* The id of a stack of at least one frame. Whatever is new in it is added to `news`. */
uint64_t tw_dictionary_stack(struct tw_dictionary *dictionary, const struct tw_stack *stack);

/* True the first time that it is asked about a track. */
bool tw_dictionary_is_new_track(struct tw_dictionary *dictionary, uint64_t uuid);
