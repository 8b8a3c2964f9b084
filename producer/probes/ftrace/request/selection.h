/* The events that this kernel has, and which of them a session has chosen. */
#pragma once

#include "common/text/text.h"
#include "producer/probes/kernel/tracefs.h"

#define TW_MARKER_EVENT "ftrace/print"

enum tw_event_use {
    TW_EVENT_UNUSED,
    TW_EVENT_OBSERVED, /* enabled to learn about tasks, and not written */
    TW_EVENT_IMPLIED,  /* by a category or a wildcard */
    TW_EVENT_NAMED,
};

struct tw_kernel_event {
    const char *path; /* GROUP/NAME */
    const char *name; /* the end of `path` */
    enum tw_event_use use;
    int id; /* while the session has it enabled; otherwise 0 */
};

struct tw_event_selection {
    struct tw_bytes text; /* holds the paths */
    struct tw_kernel_event *events;
    size_t n_events;
};

/* Lists the events afresh, since modules and dynamic probes come and go. None is chosen. */
int tw_event_selection_init(struct tw_event_selection *selection, const struct tw_tracefs *tracefs,
                            struct tw_error *error);

void tw_event_selection_deinit(struct tw_event_selection *selection);

/* Raises the use of what matches NAME, GROUP/NAME or GROUP:NAME, in which `*` stands for any text.
 * Returns whether anything does. */
bool tw_event_selection_add(struct tw_event_selection *selection, struct tw_span pattern,
                            enum tw_event_use use);

/* Whether the session records an event that matches. */
bool tw_event_selection_has(const struct tw_event_selection *selection, const char *pattern);

/* What was probably meant by a pattern that matches nothing; empty if nothing is near. */
struct tw_printable tw_event_selection_suggest(const struct tw_event_selection *selection,
                                               struct tw_span pattern);
