/* What the user should know of a resolved trace. All zeros is nothing. */
#pragma once

#include "producer/probes/stacks/scribe/tally.h"

struct tw_unnamed_module {
    struct tw_printable path, problem;
    uint64_t n_samples; /* whose innermost frame it has no name for */
};

struct tw_resolve_notices {
    struct tw_stack_tally stacks;
    struct tw_unnamed_module unnamed[32];
    size_t n_unnamed;
    uint64_t n_lost, n_malformed, n_newer, n_remote, n_compressed, n_stand_ins;
};

void tw_resolve_warn(const char *format, ...) TW_PRINTF(1, 2);

void tw_resolve_notices_add_stack(struct tw_resolve_notices *notices, const struct tw_stack *stack);

void tw_resolve_notices_print(const struct tw_resolve_notices *notices);
