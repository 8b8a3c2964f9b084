/* Decodes what the system probes write: bundles of kernel events, the kernel's own counts of what
 * it lost, and process trees. What concerns tasks and markers goes to a timeline. */
#pragma once

#include "consumer/trace/kernel/bundle.h"

/* Set the first four, and leave the rest zero. */
struct tw_kernel_reader {
    struct tw_trace_model *model;
    struct tw_kernel_totals *totals;
    tw_kernel_handler *handle;
    void *context;

    struct tw_id_map lanes;       /* a timeline for each machine */
    struct tw_timeline *timeline; /* that of the packet being read */
    uint64_t n_breaks;            /* add one wherever bundles may be missing */
    struct tw_id_map cpus;
};

/* These return 0, -EBADMSG, -ENOMEM or the handler's error. */
int tw_kernel_read_bundle(struct tw_kernel_reader *reader, struct tw_trace_machine *machine,
                          struct tw_span encoded);

int tw_kernel_read_stats(struct tw_kernel_reader *reader, struct tw_trace_machine *machine,
                         struct tw_span stats);

int tw_kernel_read_tree(struct tw_kernel_reader *reader, uint32_t machine, uint64_t time_ns,
                        struct tw_span tree);

/* Empties the timelines, and completes the totals. */
int tw_kernel_finish(struct tw_kernel_reader *reader);

void tw_kernel_deinit(struct tw_kernel_reader *reader);
