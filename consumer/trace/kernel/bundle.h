/* Decodes the events of one bundle, which all come from one CPU, into a timeline. */
#pragma once

#include "consumer/trace/kernel/timeline.h"

struct tw_kernel_totals {
    uint64_t n_events; /* of every kind */
    uint64_t first_ns, last_ns;
    uint64_t n_out_of_order;
};

/* What a CPU's earlier bundles tell of its next. All zeros comes before the first. */
struct tw_cpu_history {
    uint64_t last_ns;
    const struct tw_trace_name *running_name;
};

struct tw_bundle {
    struct tw_trace_model *model;
    struct tw_timeline *timeline;
    struct tw_kernel_totals *totals;
    struct tw_cpu_history *history;
    uint32_t machine;
    uint16_t cpu;
    uint64_t to_boot_ns; /* added to its times, modulo 2^64 */
    uint64_t first_ns;   /* start it at UINT64_MAX, which it keeps if there are no events */
};

/* An event on the bundle's CPU, of which nothing else is known yet. */
static inline struct tw_kernel_event tw_bundle_event(const struct tw_bundle *bundle,
                                                     uint64_t time_ns) {
    return (struct tw_kernel_event){
        .time_ns = time_ns, .other_tid = -1, .machine = bundle->machine, .cpu = bundle->cpu};
}

/* Returns 0, -EBADMSG, -ENOMEM or the error of the timeline's handler. */
int tw_bundle_read_events(struct tw_bundle *bundle, struct tw_span encoded);
