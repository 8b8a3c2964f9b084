#include "producer/probes/stacks/scribe/tally.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    TOLERATED_PERCENT = 1
};

static uint64_t count_incomplete(const struct tw_stack_tally *tally) {
    return tally->n_stacks - tally->n_by_end[TW_STACK_COMPLETE];
}

bool tw_stack_tally_is_many(const struct tw_stack_tally *tally, uint64_t count) {
    return count * 100 > tally->n_stacks * TOLERATED_PERCENT;
}

enum tw_stack_end tw_stack_tally_fault(const struct tw_stack_tally *tally) {
    if (!tw_stack_tally_is_many(tally, count_incomplete(tally)))
        return TW_STACK_COMPLETE;
    enum tw_stack_end usual = TW_STACK_COPY_EXHAUSTED;
    for (enum tw_stack_end end = usual; end < TW_COUNT(tally->n_by_end); end++)
        if (tally->n_by_end[end] > tally->n_by_end[usual])
            usual = end;
    return usual;
}

struct tw_printable tw_stack_tally_text(const struct tw_stack_tally *tally) {
    struct tw_printable result;
    snprintf(result.text, sizeof result.text,
             "%" PRIu64 " of %" PRIu64 " stacks are incomplete (mostly: %s)",
             count_incomplete(tally), tally->n_stacks,
             tw_stack_end_text(tw_stack_tally_fault(tally)));
    return result;
}
