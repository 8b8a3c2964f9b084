/* The part of one trace that the user wants to see. Whoever applies a filter shows the trace as if
 * nothing else had been recorded. Every function here takes NULL, which keeps everything. */
#pragma once

#include "consumer/trace/packets/sequence.h"

/* Globs, of which one must match. With none, everything does. */
struct tw_patterns {
    const char *const *texts;
    size_t count;
};

/* tw_selection_resolve() makes one. It serves one reading of its trace at a time. */
struct tw_trace_filter {
    uint64_t from_ns, to_ns; /* on the trace's clock; both belong to the range */
    struct tw_patterns categories;
    bool has_processes;
    struct tw_id_map pids, tids; /* of those processes, by machine */
};

#define TW_AUTO_FILTER TW_AUTO(tw_filter_deinit)

void tw_filter_deinit(struct tw_trace_filter *filter);

/* Whether a glob matches a category, or one of a list with commas. */
bool tw_category_matches(const char *pattern, const struct tw_trace_name *category);

/* Samples and kernel events have no category: pass NULL, which no pattern matches. */
bool tw_filter_keeps_category(const struct tw_trace_filter *filter,
                              const struct tw_trace_name *category);

bool tw_filter_keeps_process(const struct tw_trace_filter *filter,
                             const struct tw_trace_process *process);

/* By its process, for a thread that a kernel event names. */
bool tw_filter_keeps_task(const struct tw_trace_filter *filter, uint32_t machine, int32_t tid);

static inline bool tw_filter_keeps_time(const struct tw_trace_filter *filter, uint64_t time_ns) {
    return !filter || (time_ns >= filter->from_ns && time_ns <= filter->to_ns);
}

/* Cuts a stretch of time to the range. False if nothing of it is within. */
bool tw_filter_clip(const struct tw_trace_filter *filter, uint64_t *begin_ns, uint64_t *end_ns);

/* For instants and counter values. An end has no category, so leave slices to a tw_slicer. */
bool tw_filter_keeps_event(const struct tw_trace_filter *filter,
                           const struct tw_trace_event *event);

bool tw_filter_keeps_sample(const struct tw_trace_filter *filter,
                            const struct tw_trace_sample *sample);
