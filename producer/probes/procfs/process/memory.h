/* Writes ProcessStats packets: each process's memory, and its CPU time and open files if asked.
 * A value is left out while it is what the trace already has. */
#pragma once

#include "producer/probes/procfs/batch.h"

struct tw_memory_options {
    bool has_rollup, has_runtime, has_files;
};

struct tw_memory;

/* Borrows `proc_fd`. NULL when memory is short. */
struct tw_memory *tw_memory_new(const struct tw_probe *probe, int proc_fd,
                                struct tw_memory_options options);
void tw_memory_free(struct tw_memory *memory);

/* True if the process has values in the trace, and then `task` says who it is. */
bool tw_memory_sample(struct tw_memory *memory, int32_t pid, struct tw_task *task);

/* Ends the packet. */
void tw_memory_send(struct tw_memory *memory);

/* Lets go of the processes that were not sampled since the last call. */
void tw_memory_end_round(struct tw_memory *memory);

/* From now on the trace is taken to have no values. */
void tw_memory_forget(struct tw_memory *memory);
