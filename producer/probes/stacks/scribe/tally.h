/* Counts how stacks ended, to tell the user when too many are incomplete. All zeros is empty. */
#pragma once

#include "common/text/text.h"
#include "producer/probes/stacks/unwind/unwinder.h"

struct tw_stack_tally {
    uint64_t n_stacks, n_by_end[TW_STACK_NO_MEMORY + 1];
};

static inline void tw_stack_tally_add(struct tw_stack_tally *tally, enum tw_stack_end end) {
    tally->n_stacks++;
    tally->n_by_end[end]++;
}

/* Whether so many of the stacks are worth a notice. */
bool tw_stack_tally_is_many(const struct tw_stack_tally *tally, uint64_t count);

/* The commonest reason for an incomplete stack, or TW_STACK_COMPLETE if there are few. */
enum tw_stack_end tw_stack_tally_fault(const struct tw_stack_tally *tally);

/* As in "3 of 40 stacks are incomplete (mostly: corrupt stack)". */
struct tw_printable tw_stack_tally_text(const struct tw_stack_tally *tally);
