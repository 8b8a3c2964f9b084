/* Whether a profile is taken with perf events or by the agent. */
#pragma once

#include <sys/types.h>

#include "common/sampling/plan.h"

/* What the plan asks that only perf events give, such as "kernel stacks"; or NULL. */
const char *tw_agent_lacks(const struct tw_sample_plan *plan);

/* Whether the agent can be had without injection, in `command` or, if that is NULL, in `pid`. */
int tw_agent_check_subject(char *const *command, pid_t pid, struct tw_error *error);

/* How the kernel refuses the plainest perf event on `pid`, or on a command for 0; NULL if it does
 * not. Call it before there is any thread. */
const char *tw_perf_refusal(pid_t pid);
