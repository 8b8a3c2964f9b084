/* From what the user asks for to a trace's filter. That takes a reading of its own: a process may
 * be named after its events, and the earliest event may be anywhere in the file. */
#pragma once

#include "common/base/error.h"
#include "consumer/trace/slices/filter.h"

/* Lets one selection serve several traces, where a pattern has to match in only one of them.
 * Start from all zeros. */
struct tw_selection_series {
    uint64_t matched_processes, matched_categories; /* a bit for each pattern */
    bool is_at_last_trace;
};

enum {
    TW_MAX_FILTER_PATTERNS = 64 /* of each kind */
};

/* All zeros selects everything. */
struct tw_selection {
    struct tw_patterns processes; /* each a pid, or a glob for a name or its program's file */
    struct tw_patterns categories;
    uint64_t from_ns, to_ns; /* after the trace's first event; a `to_ns` of 0 is its end */
    struct tw_selection_series *series; /* NULL for a single trace */
};

static inline bool tw_selection_is_all(const struct tw_selection *selection) {
    return selection->processes.count + selection->categories.count == 0 &&
           selection->from_ns == 0 && selection->to_ns == 0;
}

/* Reads `fd` to its end, and fills a zeroed filter, which borrows the patterns. Fails with -ENOENT,
 * and says what the trace does have, if a pattern or the range matches nothing. */
int tw_selection_resolve(const struct tw_selection *selection, int fd, const char *name,
                         struct tw_trace_filter *filter, struct tw_error *error);
