/* The things that a trace's samples refer to. They last as long as the model that holds them, and
 * equal ones are one, whichever sequence or process they came from. */
#pragma once

#include "consumer/trace/model/table.h"

struct tw_trace_name;

struct tw_trace_module {
    struct tw_id_entry entry;
    const struct tw_trace_name *path;
    const struct tw_trace_name *build_id; /* raw bytes, or empty */
    const struct tw_trace_name *problem; /* why it has no symbols; NULL if the trace does not say */
};

/* All of a module's code that has no name is one function. */
struct tw_trace_function {
    struct tw_id_entry entry;
    const struct tw_trace_module *module;
    const struct tw_trace_name *name; /* or empty */
};

/* A stack, by its innermost function. One that calls itself directly stands in it once. */
struct tw_trace_call {
    struct tw_id_entry entry;
    const struct tw_trace_function *function;
    const struct tw_trace_call *caller; /* or NULL */
};

struct tw_trace_trigger {
    struct tw_id_entry entry;
    const struct tw_trace_name *name;
    bool weighs_time; /* in nanoseconds; else it counts something */
};

/* Of its samples' weights, as a word for scripts. */
static inline const char *tw_trigger_unit(const struct tw_trace_trigger *trigger) {
    return trigger->weighs_time ? "ns" : "count";
}

struct tw_trace_stacks {
    struct tw_id_map modules, functions, calls, triggers;
};

/* The path of the module that stands for code in no known file, and for a missing stack. */
#define TW_UNKNOWN_MODULE "[unknown]"
