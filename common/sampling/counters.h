/* The counters that every kernel calls the same, by the names that perf gives them. */
#pragma once

#include "common/sampling/plan.h"

enum {
    TW_COUNTER_CPU_CLOCK = 1 /* as a PerfEvents.Counter */
};

/* NULL if there is no such PerfEvents.Counter. */
const struct tw_counter *tw_counter_by_number(uint64_t number);

const struct tw_counter *tw_counter_by_name(struct tw_span name, struct tw_error *error);
