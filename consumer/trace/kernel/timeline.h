/* Puts kernel events in time order. A file has them in runs, each from one CPU, so they wait in a
 * window of bounded size, from which the runs are merged. */
#pragma once

#include "consumer/trace/model/model.h"

enum tw_kernel_event_kind {
    TW_KERNEL_SWITCH,           /* `tid` takes the CPU from `other_tid`, which is -1 if not given */
    TW_KERNEL_WAKING,           /* `tid` can run again */
    TW_KERNEL_NEW_PROCESS,      /* `other_tid` made `tid` */
    TW_KERNEL_NEW_THREAD,       /* likewise */
    TW_KERNEL_RENAME,           /* of `tid` */
    TW_KERNEL_MARK_BEGIN,       /* `tid` wrote an atrace marker, as part of process `other_tid` */
    TW_KERNEL_MARK_END,         /* likewise */
    TW_KERNEL_MARK_COUNTER,     /* likewise */
    TW_KERNEL_MARK_INSTANT,     /* likewise */
    TW_KERNEL_MARK_ASYNC_BEGIN, /* likewise */
    TW_KERNEL_MARK_ASYNC_END,   /* likewise */
    /* These are not events of the kernel's, and their times are only roughly right. */
    TW_KERNEL_GAP,     /* the CPU's events are missing from now until `until_ns` */
    TW_KERNEL_PROCESS, /* a process tree lists `tid` as a process */
    TW_KERNEL_THREAD,  /* or as a thread of the process `other_tid` */
};

struct tw_kernel_event {
    uint64_t time_ns;
    union {
        const struct tw_trace_name *name; /* NULL if it has none */
        uint64_t until_ns;
    };
    double value; /* of a counter marker, or what pairs asynchronous ones */
    int32_t tid;
    int32_t other_tid;
    uint32_t machine;
    uint16_t cpu;
    uint8_t kind;      /* an enum tw_kernel_event_kind */
    bool is_preempted; /* the thread that a switch took off could have run on */
};

static inline bool tw_kernel_event_is_marker(const struct tw_kernel_event *event) {
    return event->kind >= TW_KERNEL_MARK_BEGIN && event->kind <= TW_KERNEL_MARK_ASYNC_END;
}

/* Returns 0, or a negative errno to stop. */
typedef int tw_kernel_handler(void *context, const struct tw_kernel_event *event);

/* Set `handle` and `context`, and leave the rest zero. */
struct tw_timeline {
    tw_kernel_handler *handle;
    void *context;
    uint64_t n_out_of_order; /* came after the window had passed them */

    struct tw_kernel_event *newest; /* the run that is still growing */
    size_t n_newest, newest_capacity;
    struct tw_timeline_run **runs; /* a heap, by each one's next event */
    size_t n_runs, runs_capacity;
    uint64_t n_runs_ever;
    size_t n_waiting;
    uint64_t passed_ns;
};

/* These return 0, -ENOMEM or the handler's error. Events of one time keep their order. */
int tw_timeline_add(struct tw_timeline *timeline, const struct tw_kernel_event *event);

/* Likewise, after giving it this name, or none if that is empty. */
int tw_timeline_add_named(struct tw_timeline *timeline, struct tw_trace_model *model,
                          struct tw_kernel_event *event, struct tw_span name);

/* Hands over everything that is left. */
int tw_timeline_finish(struct tw_timeline *timeline);

void tw_timeline_deinit(struct tw_timeline *timeline);
