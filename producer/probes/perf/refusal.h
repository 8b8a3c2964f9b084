/* The kernel refuses an event with little more than an errno. This works out why. */
#pragma once

#include "common/sampling/plan.h"

struct tw_refusal {
    /* What was asked, and the answer. */
    int code; /* a negative errno */
    const struct tw_counter *counter;
    int32_t tid; /* -1 for a whole CPU, 0 for ourselves */
    uint64_t frequency_hz;
    bool needs_kernel, needs_raw_tracepoint, needs_inherited_counters;

    /* The circumstances. */
    int paranoid;
    uint64_t max_frequency_hz, max_open_files;
    bool has_capability, has_seccomp;
    uint32_t uid, target_uid;
    bool is_target_guarded; /* it has changed its user, or asked not to be examined */
};

/* Fills in the circumstances. */
void tw_refusal_investigate(struct tw_refusal *refusal);

/* Depends on nothing but its argument. Returns the code. */
int tw_refusal_explain(const struct tw_refusal *refusal, struct tw_error *error);

/* The value of the sysctl kernel.perf_event_NAME, or 0. */
int tw_perf_setting(const char *name);
