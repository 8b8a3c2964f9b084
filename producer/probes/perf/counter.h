/* Looks up the numbers that this kernel gives to tracepoints and PMUs. */
#pragma once

#include "common/sampling/plan.h"

/* Completes `type` and `config`. */
int tw_counter_resolve(struct tw_counter *counter, struct tw_error *error);

/* Whether it would count nothing if kernel mode were excluded. */
bool tw_counter_needs_kernel(const struct tw_counter *counter);
