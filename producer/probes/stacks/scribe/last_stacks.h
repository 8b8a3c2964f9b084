/* The last stack of each thread, for a trigger that samples a blocked thread again and again. They
 * are whole copies, so they outlast the unwinder's caches and the sequence's restarts. Past a limit
 * on bytes, those that have gone unused the longest are dropped. All zeros is an empty set. */
#pragma once

#include "producer/probes/stacks/unwind/unwinder.h"

struct tw_last_stacks {
    struct tw_last_stack *entries; /* in the order of their last use */
    size_t size_bytes;
};

void tw_last_stacks_deinit(struct tw_last_stacks *stacks);

void tw_last_stacks_keep(struct tw_last_stacks *stacks, uint32_t trigger, int32_t tid,
                         const struct tw_stack *stack);

/* Lent until the next call. One that is not there has no frames, and is incomplete. */
struct tw_stack tw_last_stacks_find(struct tw_last_stacks *stacks, uint32_t trigger, int32_t tid);
