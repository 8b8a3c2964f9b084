/* The kernel events that have a message of their own in the trace format. */
#pragma once

#include "producer/probes/ftrace/decode/format/plan.h"

/* Kernels differ, so any of these may be missing. Of two with one number, the first found counts.
 */
struct tw_ftrace_typed_field {
    const char *name; /* the kernel's; NULL ends the list */
    uint32_t number;
    enum tw_ftrace_content content;
    enum tw_ftrace_key key;
};

struct tw_ftrace_typed_event {
    const char *group, *name;
    uint32_t number;
    enum tw_ftrace_role role;
    const struct tw_ftrace_typed_field *fields;
};

/* NULL if the event is generic. */
const struct tw_ftrace_typed_event *tw_ftrace_typed_find(const char *group, const char *name);
