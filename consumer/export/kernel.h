/* What an export makes of kernel events: turns on a CPU, and track events from atrace markers. */
#pragma once

#include "consumer/export/format.h"
#include "consumer/trace/kernel/timeline.h"

/* Set `model`, and leave the rest zero. */
struct tw_export_kernel {
    struct tw_trace_model *model;
    struct tw_id_map cpus, tasks;
};

/* Makes up the marker's track. Returns 0 or -ENOMEM. */
int tw_export_kernel_convert(struct tw_export_kernel *kernel, const struct tw_kernel_event *marker,
                             struct tw_trace_event *event);

/* For every other event. Returns 1 if it ends a whole turn, else 0 or -ENOMEM. */
int tw_export_kernel_follow(struct tw_export_kernel *kernel, const struct tw_kernel_event *event,
                            struct tw_turn_record *turn);

/* Gives the kernel's name to each thread that has no other. */
void tw_export_kernel_name_threads(const struct tw_export_kernel *kernel);

void tw_export_kernel_deinit(struct tw_export_kernel *kernel);
