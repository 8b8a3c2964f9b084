/* Unwinds, names and writes one instance's samples on a thread of its own, so that whoever drains
 * the kernel's rings never waits for that. All calls are made on the loop, in the order of time,
 * and copy what they are given. */
#pragma once

#include "common/sampling/plan.h"
#include "producer/probes/host/probe.h"
#include "producer/probes/stacks/raw.h"

struct tw_scribe;

/* The values are those of SampleDetails.ThreadState. */
enum tw_thread_state {
    TW_THREAD_UNKNOWN,
    TW_THREAD_RUNNING,
    TW_THREAD_RUNNABLE,
    TW_THREAD_SLEEPING,
    TW_THREAD_UNINTERRUPTIBLE,
    TW_THREAD_STOPPED,
};

struct tw_sample {
    uint32_t trigger; /* its index in the plan */
    uint64_t boot_ns; /* CLOCK_BOOTTIME */
    int32_t pid, tid;
    uint32_t cpu;
    bool is_in_kernel;
    /* What it stands for: counts for a counter or event, else nanoseconds. A wait's is its length,
     * and it is stamped with its end. */
    uint64_t weight;
    enum tw_thread_state state;
    uint64_t counters[TW_MAX_SAMPLE_COUNTERS]; /* the action's, as running totals */
    struct tw_raw_stack stack;
    /* In place of `stack`: the one last written for this trigger and thread, which has not run. */
    bool repeats_stack;
};

int tw_scribe_new(struct tw_scribe **out, const struct tw_probe *probe,
                  const struct tw_sample_plan *plan, struct tw_error *error);

/* First writes what is queued; what takes more than 1.5 s is counted as lost. Accepts NULL. */
void tw_scribe_free(struct tw_scribe *scribe);

void tw_scribe_note_process(struct tw_scribe *scribe, const struct tw_process_change *change);

/* If too much is queued it is lost and counted, and the result is false. */
bool tw_scribe_add_sample(struct tw_scribe *scribe, const struct tw_sample *sample);

/* The thread has got a CPU, or has left it. */
void tw_scribe_add_switch(struct tw_scribe *scribe, uint64_t boot_ns, int32_t pid, int32_t tid,
                          uint32_t cpu, bool is_on_cpu);

/* The kernel's ring for this CPU had no room for so many records. */
void tw_scribe_add_loss(struct tw_scribe *scribe, uint64_t boot_ns, uint32_t cpu, uint64_t count);

/* Wakes the thread for what has been added since the last call. */
void tw_scribe_submit(struct tw_scribe *scribe);

/* Returns when all that was added has been written, or after 3 s with the rest still queued. */
void tw_scribe_flush(struct tw_scribe *scribe);
