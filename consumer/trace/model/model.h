/* The things that a trace's events refer to: names, machines, processes, threads and tracks. The
 * model owns them all, and they stay where they are until it is released. Most have an `index` that
 * counts from 0, by which a visitor can keep its own data in an array. */
#pragma once

#include "consumer/trace/model/alignment.h"
#include "consumer/trace/model/stacks.h"
#include "proto/span.h"

/* Equal texts share one of these, so names compare by address. */
struct tw_trace_name {
    UT_hash_handle hh;
    size_t index;
    struct tw_span text; /* any bytes at all */
};

/* What reading finds to be missing. */
struct tw_trace_losses {
    uint64_t n_gaps;               /* in sequences, apart from drops that our SDK counted */
    uint64_t n_undecodable_events; /* skipped because their sequence's state was lost */
    uint64_t n_overrun_events;     /* by the kernel's statistics */
    uint64_t n_overruns;           /* places that bundles mark */
    uint64_t n_ring_losses;        /* the sampler's records that the kernel had no room for */
    uint64_t n_queue_losses;       /* samples that the sampler had no room for */
    uint64_t n_agent_losses;       /* and the in-process agent */
    uint64_t n_skipped_samples;    /* for any other reason of the sampler's */
};

struct tw_trace_machine {
    struct tw_id_entry entry;
    uint32_t id;                      /* 0 for the host */
    const struct tw_trace_name *name; /* NULL if unknown */
    struct tw_alignment alignment;
    uint64_t to_host_ns; /* added to a relayed machine's times, modulo 2^64 */
    bool has_events;
    struct tw_trace_losses losses;
};

struct tw_trace_process {
    struct tw_id_entry entry;
    size_t index;
    uint32_t machine; /* 0 for the host */
    int32_t pid;      /* 0 stands for every writer that the trace does not identify */
    const struct tw_trace_name *name; /* NULL if unknown, as for threads and tracks */
    uint64_t dropped_events;          /* by its writers' own account */
};

struct tw_trace_thread {
    struct tw_id_entry entry;
    size_t index;
    struct tw_trace_process *process;
    int32_t tid;
    const struct tw_trace_name *name;
    const struct tw_trace_name *listed_name; /* by the last process tree that has it */
};

struct tw_trace_track {
    struct tw_id_entry entry;
    size_t index;
    const struct tw_trace_name *name;
    struct tw_trace_track *parent;
    struct tw_trace_process *process; /* its own or inherited; NULL if it has none */
    struct tw_trace_thread *thread;   /* likewise */
    bool is_thread;                   /* the thread's own track, not one nested under it */
    bool is_incremental;              /* a counter whose values are differences */
    int64_t multiplier;               /* of a counter's values; 0 stands for 1 */
};

/* Who wrote a descriptor. In a pid namespace its two pids differ, and the model uses the first. */
struct tw_trace_author {
    uint32_t machine;
    int32_t trusted_pid; /* as the service saw it */
    int32_t own_pid;     /* as it sees itself; 0 unless both are known */
};

/* All zeros is an empty model. */
struct tw_trace_model {
    struct tw_trace_name *names;
    struct tw_id_map machines;
    struct tw_id_map processes;
    struct tw_id_map threads;
    struct tw_id_map tracks;
    struct tw_trace_stacks stacks;
};

void tw_model_deinit(struct tw_trace_model *model);

/* These find or create, and return NULL only when memory is short. */
const struct tw_trace_name *tw_model_name(struct tw_trace_model *model, struct tw_span text);

struct tw_trace_machine *tw_model_machine(struct tw_trace_model *model, uint32_t id);

struct tw_trace_process *tw_model_process(struct tw_trace_model *model, uint32_t machine,
                                          int32_t pid);

struct tw_trace_thread *tw_model_thread(struct tw_trace_model *model, uint32_t machine, int32_t pid,
                                        int32_t tid);

/* `scope` is the machine for a track's uuid. Legacy asynchronous events have ids within other
 * scopes. */
struct tw_trace_track *tw_model_track(struct tw_trace_model *model, uint64_t scope, uint64_t uuid);

/* Applies a TrackDescriptor, and returns its track. */
struct tw_trace_track *tw_model_describe_track(struct tw_trace_model *model,
                                               const struct tw_trace_author *author,
                                               struct tw_span descriptor);

/* The fields of a ProcessTree, and of the processes and threads that it lists. */
enum {
    TW_TREE_PROCESS = 1,
    TW_TREE_PROCESS_PID = 1,
    TW_TREE_PROCESS_CMDLINE = 3,
    TW_TREE_THREAD = 2,
    TW_TREE_THREAD_TID = 1,
    TW_TREE_THREAD_NAME = 2,
    TW_TREE_THREAD_PID = 3,
};

/* Takes names from a ProcessTree for threads, and for processes that have none. Returns 0 or
 * -ENOMEM. */
int tw_model_name_processes(struct tw_trace_model *model, uint32_t machine, struct tw_span tree);

/* Gives a track with no process that of its nearest ancestor, which may be described after it. */
void tw_track_inherit(struct tw_trace_track *track);

/* The first of a repeated string, such as a command line. */
struct tw_span tw_first_text(struct tw_span message, uint32_t number);

/* The name in a SystemInfo, unless it is only the default that every machine has. */
struct tw_span tw_machine_name_in(struct tw_span system_info);

static inline struct tw_span tw_name_text(const struct tw_trace_name *name) {
    return name ? name->text : tw_span_of("", 0);
}

static inline const struct tw_trace_name *
tw_thread_known_name(const struct tw_trace_thread *thread) {
    return thread->name ? thread->name : thread->listed_name;
}

/* As strcmp() orders them. */
static inline int tw_text_compare(struct tw_span a, struct tw_span b) {
    const int order = memcmp(a.data, b.data, TW_MIN(a.size, b.size));
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

/* Empty if it is unknown. */
static inline struct tw_span tw_model_machine_name(const struct tw_trace_model *model,
                                                   uint32_t id) {
    const struct tw_trace_machine *machine =
        tw_id_map_find(&model->machines, (struct tw_id){0, id});
    return tw_name_text(machine ? machine->name : NULL);
}
