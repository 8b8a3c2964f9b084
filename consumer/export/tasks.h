/* Joins the kernel's tasks to the model's threads. A trace may say at its very end which process a
 * task belongs to, so both of these take a finished schedule. */
#pragma once

#include "consumer/export/format.h"

/* Gives the kernel's name to each thread that has no other. */
void tw_tasks_name_threads(const struct tw_schedule *schedule, struct tw_trace_model *model);

/* Tells the format the thread of each task that had a turn, and adds those that the model lacks.
 * Returns as the format's functions do. */
int tw_tasks_put(const struct tw_schedule *schedule, struct tw_trace_model *model,
                 struct tw_format *format);
