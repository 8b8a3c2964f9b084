/* Pairs begins with ends, track by track, and hands over each slice as it closes.
 *
 * A file is not in time order where several sequences share a track, or where a program gives its
 * own timestamps. So events wait in a window of bounded size, in which each track is sorted. */
#pragma once

#include "consumer/trace/kernel/timeline.h"
#include "consumer/trace/slices/filter.h"

enum tw_slice_kind {
    TW_SLICE_FINISHED,
    TW_SLICE_ENDED_LATE, /* it took at most `duration_ns` */
    TW_SLICE_UNFINISHED, /* the trace has no end for it; its durations are 0 */
    TW_SLICE_INSTANT,
};

struct tw_open_slice {
    const struct tw_trace_name *name, *category;
    const struct tw_trace_process *process;
    uint64_t tag, parent_tag;
    size_t depth;
    uint64_t begin_ns;
    uint64_t children_ns;
    uint64_t recursive_ns;
    bool is_hidden; /* by the filter */
};

struct tw_trace_slice {
    enum tw_slice_kind kind;
    bool has_end_event;                          /* of its own, within the filter's range */
    const struct tw_trace_name *name, *category; /* NULL if it has none */
    const struct tw_trace_track *track;
    const struct tw_trace_process *process;
    uint64_t begin_ns;
    uint64_t duration_ns;
    uint64_t self_ns;      /* outside the finished slices within it */
    uint64_t recursive_ns; /* inside finished slices of the same name within it */
    size_t depth;          /* how many slices that the filter keeps were open around it */
    uint64_t tag, end_tag, parent_tag; /* of its begin, its end and its parent's begin; or 0 */
    /* The slices around a finished one, outermost first. Pass over the hidden ones. */
    const struct tw_open_slice *outer;
    size_t n_outer;
};

/* Returns 0, or a negative errno to stop. */
typedef int tw_slice_handler(void *context, const struct tw_trace_slice *slice);

/* The tracks that have events waiting, by index. */
struct tw_slice_window {
    size_t *lanes;
    size_t n_lanes;
    size_t capacity;
    size_t n_new_events; /* since it last advanced */
};

/* Set what you need of the first four, and leave the rest zero. */
struct tw_slicer {
    tw_slice_handler *handle;
    void *context;
    /* May be NULL. Slices are cut to its range, and the time of those that it leaves out goes to
     * the self time of the slice around them. */
    const struct tw_trace_filter *filter;
    /* Optional. Takes the tag of an end with no begin, or of an event that the filter leaves out.
     */
    void (*on_left_out)(void *context, uint64_t tag);
    uint64_t n_unmatched_ends;
    uint64_t n_out_of_order; /* came after the window had passed them */

    struct tw_slice_lane *lanes; /* by the track's index */
    size_t lanes_capacity;
    struct tw_slice_window thread_window;
    struct tw_slice_window shared_window;
    uint32_t n_queued;
};

/* These return 0, -ENOMEM or the handler's error. Counter values are ignored. */
int tw_slicer_add(struct tw_slicer *slicer, const struct tw_trace_event *event);

/* Takes an atrace begin, end or instant, and ignores any other event. Its slice has no process. */
int tw_slicer_add_marker(struct tw_slicer *slicer, struct tw_trace_model *model,
                         const struct tw_kernel_event *marker);

/* Leaves the slices that are open on the track unfinished: their ends may be among what is lost. */
int tw_slicer_add_gap(struct tw_slicer *slicer, const struct tw_trace_track *track);

/* Hands over everything that is left. */
int tw_slicer_finish(struct tw_slicer *slicer);

void tw_slicer_deinit(struct tw_slicer *slicer);
