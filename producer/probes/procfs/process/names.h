/* Writes ProcessTree packets, and remembers what it wrote so that a task is described once.
 *
 * /proc is believed where it has the task. Where it has not, the task is described from what
 * events said of it. */
#pragma once

#include "producer/probes/procfs/batch.h"

struct tw_names_options {
    bool has_thread_names, has_start_times, skips_main_threads;
};

struct tw_names;

/* Borrows `proc_fd`. NULL when memory is short. */
struct tw_names *tw_names_new(const struct tw_probe *probe, int proc_fd,
                              struct tw_names_options options);
void tw_names_free(struct tw_names *names);

/* Describes a task and its process, unless the trace has them as they are. */
void tw_names_meet(struct tw_names *names, const struct tw_task *task);

/* Likewise for a process and all its threads. */
void tw_names_scan(struct tw_names *names, int32_t pid);

/* Ends the packet. */
void tw_names_send(struct tw_names *names);

/* From now on the trace is taken to have no names. */
void tw_names_forget(struct tw_names *names);
