/* Adds up a trace's samples: for each trigger by function, module, thread and stack. Memory grows
 * with the distinct stacks and threads, not with the samples. */
#pragma once

#include "consumer/trace/packets/samples.h"
#include "proto/tracewire/samples.pb.h"

enum {
    TW_N_THREAD_STATES = _tracewire_SampleDetails_ThreadState_ARRAYSIZE,
    TW_MAX_TREE_DEPTH = 120, /* that is shown; some readers of JSON stop at 256 levels */
};

struct tw_weight {
    uint64_t value; /* nanoseconds or counts, by the trigger */
    uint64_t n_samples;
};

/* What the samples came to in a function, a module, a thread or a node of the call tree. */
struct tw_profile_row {
    struct tw_id_entry entry;
    size_t index;
    struct tw_weight self;
    struct tw_weight total; /* a sample counts once, however often its stack holds this */
    const struct tw_trace_function *function; /* of a function or node; NULL for "[incomplete]" */
    const struct tw_trace_module *module;     /* of those, and of a module */
    const struct tw_trace_thread *thread;     /* of a thread */
    bool has_symbols;                         /* of a module: some frame in it has a name */
    uint64_t unnamed; /* of a module: the part of `self` in code without a name */
    struct tw_profile_row *parent, *children, *sibling; /* of a node; the largest child first */
    const struct tw_profile_row *counted_for;           /* the last stack added to `total` */
};

struct tw_profile_table {
    struct tw_id_map rows;
    /* Once it is finished: the largest `self` first; for nodes, `total`. */
    struct tw_profile_row **ranked;
    size_t count;
};

struct tw_profile {
    struct tw_id_entry entry;
    const struct tw_trace_trigger *trigger;
    uint64_t n_incomplete;
    uint64_t by_state[TW_N_THREAD_STATES];
    struct tw_profile_row root; /* its `total` is that of all the samples */
    struct tw_profile_table functions, modules, threads, nodes;
};

/* `profiles` holds a struct tw_profile for each trigger. These return 0 or -ENOMEM. */
int tw_profiles_add(struct tw_id_map *profiles, const struct tw_trace_sample *sample);

/* Adds an empty profile for each trigger that took no sample, and works out the tables. */
int tw_profiles_finish(struct tw_id_map *profiles, const struct tw_trace_stacks *stacks);

void tw_profiles_deinit(struct tw_id_map *profiles);

/* Of a function or a node. */
struct tw_span tw_profile_function_name(const struct tw_profile_row *row);

/* The last part of its path. Accepts NULL. */
struct tw_span tw_profile_module_name(const struct tw_trace_module *module);

struct tw_build_id_text {
    char text[129];
};

/* In hexadecimal; empty if it has none. */
struct tw_build_id_text tw_profile_build_id(const struct tw_trace_module *module);

struct tw_span tw_profile_thread_name(const struct tw_trace_thread *thread);

/* Such as "sleeping", for an index of `by_state` above 0. */
const char *tw_thread_state_name(size_t state);

/* Whether a node has at least this many thousandths of its profile. */
bool tw_profile_shows(const struct tw_profile *profile, const struct tw_profile_row *node,
                      unsigned min_permille);
