/* Who had the CPUs, and who waited for one, from kernel events in time order.
 *
 * Only what the trace shows whole is counted: a turn on a CPU needs both of its switches, and a
 * wait must not touch a stretch in which any CPU's events are missing. */
#pragma once

#include "consumer/trace/kernel/timeline.h"
#include "consumer/trace/slices/filter.h"

enum {
    TW_LONGEST_WAITS = 100
};

enum tw_task_state {
    TW_TASK_UNSEEN,
    TW_TASK_ASLEEP,
    TW_TASK_WOKEN,
    TW_TASK_PREEMPTED,
    TW_TASK_RUNNING,
};

/* One thread, from its creation until its id is used again. */
struct tw_cpu_task {
    struct tw_cpu_task *next; /* in the order of appearance */
    size_t index;             /* in that order */
    uint32_t machine;
    int32_t tid;
    const struct tw_trace_name *name; /* the latest; NULL if unknown */
    struct tw_cpu_task *leader;       /* its process's main thread, whose tid is 0 if unknown */
    uint64_t cpu_ns, n_runs;
    uint64_t wait_ns, n_waits, max_wait_ns;

    const struct tw_trace_name *command; /* of a leader's process; NULL if unknown */
    size_t process_row;                  /* of a leader, counting from 1 */
    const struct tw_cpu_task *sibling;   /* the thread that made it, in the same process */
    enum tw_task_state state;
    uint64_t state_since_ns;
};

struct tw_cpu_thread_row {
    const struct tw_cpu_task *task;
};

struct tw_cpu_process_row {
    const struct tw_cpu_task *leader;
    const struct tw_trace_name *name;
    uint64_t cpu_ns, n_runs, wait_ns;
    size_t n_threads; /* that ran */
};

struct tw_wait {
    const struct tw_cpu_task *task;
    uint64_t begin_ns, duration_ns;
    uint32_t cpu; /* the one that it got */
    bool was_preempted;
};

/* A thread's time on a CPU, from one switch to the next. */
struct tw_turn {
    const struct tw_cpu_task *task;
    const struct tw_trace_name *name; /* the one that it had at the first */
    uint64_t begin_ns, duration_ns;
    uint32_t cpu;
    bool was_preempted;
};

/* Start from all zeros, and do not move it. */
struct tw_schedule {
    /* Optional. Takes each turn that is counted, and returns 0 or a negative errno to stop. */
    int (*on_turn)(void *context, const struct tw_turn *turn);
    void *context;
    const struct tw_trace_filter *filter; /* may be NULL; turns and waits are cut to its range */
    uint64_t busy_ns, idle_ns;            /* summed over the CPUs */
    size_t n_cpus;                        /* that switched */
    bool has_wakings;
    struct tw_wait waits[TW_LONGEST_WAITS]; /* the longest first */
    size_t n_waits;

    /* Once it is finished: those that ran, the most CPU time first. */
    struct tw_cpu_process_row *processes;
    size_t n_processes;
    struct tw_cpu_thread_row *threads;
    size_t n_threads;

    struct tw_cpu_task *first_task, *last_task;
    struct tw_id_map tids, cpus, machines;
};

/* Both return 0, -ENOMEM or the error of `on_turn`. */
int tw_schedule_add(struct tw_schedule *schedule, const struct tw_kernel_event *event);

int tw_schedule_finish(struct tw_schedule *schedule);

void tw_schedule_deinit(struct tw_schedule *schedule);

/* The last task to have had this id, or NULL. */
const struct tw_cpu_task *tw_schedule_find_task(const struct tw_schedule *schedule,
                                                uint32_t machine, int32_t tid);

static inline const struct tw_trace_name *tw_task_process_name(const struct tw_cpu_task *task) {
    return task->leader->command ? task->leader->command : task->leader->name;
}
