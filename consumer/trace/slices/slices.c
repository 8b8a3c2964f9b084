#include "consumer/trace/slices/slices.h"

#include <errno.h>

/* An event waits until about this many more have joined its window. A thread's own track is nearly
 * always in order, and its short window stays in the cache. The halves of a slice on any other
 * track can be a whole buffer apart, since a service reads back one sequence after another. */
enum {
    THREAD_WINDOW_EVENTS = 1 << 16,
    SHARED_WINDOW_EVENTS = 1 << 20,
    MAX_DEPTH = 1024, /* past it, the outer half are taken for begins that never end */
};

enum step_kind {
    STEP_BEGIN,
    STEP_END,
    STEP_LATE_END,
    STEP_IMPLIED_END, /* of a begin that has a duration */
    STEP_INSTANT,
    STEP_GAP,
};

struct step {
    uint64_t time_ns;
    uint32_t order; /* in the file, modulo 2^32; it settles ties */
    uint8_t kind;   /* an enum step_kind */
    bool is_hidden; /* by its process or category */
    const struct tw_trace_name *name, *category;
    const struct tw_trace_process *process;
    uint64_t tag;
};

/* One track's waiting steps and open slices. */
struct tw_slice_lane {
    const struct tw_trace_track *track;
    struct tw_slice_window *window;
    struct step *steps;
    size_t n_steps;
    size_t n_old_steps; /* were already waiting when the window last advanced */
    size_t steps_capacity;
    bool needs_sorting;
    uint64_t newest_ns;
    uint64_t taken_ns;
    struct tw_open_slice *stack;
    size_t depth;
    size_t stack_capacity;
};

static inline struct tw_open_slice opened_by(const struct tw_slice_lane *lane,
                                             const struct step *step) {
    struct tw_open_slice slice = {step->name,
                                  step->category,
                                  step->process,
                                  step->tag,
                                  .begin_ns = step->time_ns,
                                  .is_hidden = step->is_hidden};
    if (lane->depth > 0) {
        const struct tw_open_slice *around = &lane->stack[lane->depth - 1];
        slice.parent_tag = around->is_hidden ? around->parent_tag : around->tag;
        slice.depth = around->depth + !around->is_hidden;
    }
    return slice;
}

static int leave_out(const struct tw_slicer *slicer, uint64_t tag) {
    if (slicer->on_left_out && tag)
        slicer->on_left_out(slicer->context, tag);
    return 0;
}

/* Hands over a slice that has no duration. */
static int hand_over_mark(const struct tw_slicer *slicer, const struct tw_slice_lane *lane,
                          enum tw_slice_kind kind, struct tw_open_slice mark) {
    uint64_t end_ns = kind == TW_SLICE_UNFINISHED ? UINT64_MAX : mark.begin_ns;
    if (mark.is_hidden || !tw_filter_clip(slicer->filter, &mark.begin_ns, &end_ns))
        return leave_out(slicer, mark.tag);
    const struct tw_trace_slice slice = {.kind = kind,
                                         .name = mark.name,
                                         .category = mark.category,
                                         .track = lane->track,
                                         .process = mark.process,
                                         .begin_ns = mark.begin_ns,
                                         .depth = mark.depth,
                                         .tag = mark.tag,
                                         .parent_tag = mark.parent_tag};
    return slicer->handle(slicer->context, &slice);
}

static int abandon_outermost(const struct tw_slicer *slicer, struct tw_slice_lane *lane,
                             size_t count) {
    int rc = 0;
    for (size_t i = 0; i < count && rc == 0; i++)
        rc = hand_over_mark(slicer, lane, TW_SLICE_UNFINISHED, lane->stack[i]);
    lane->depth -= count;
    if (lane->depth > 0)
        memmove(lane->stack, lane->stack + count, lane->depth * sizeof *lane->stack);
    return rc;
}

static int open_slice(const struct tw_slicer *slicer, struct tw_slice_lane *lane,
                      const struct step *begin) {
    if (!TW_ARRAY_REACH(lane->stack, lane->stack_capacity, lane->depth))
        return -ENOMEM;
    lane->stack[lane->depth] = opened_by(lane, begin);
    lane->depth++;
    return lane->depth > MAX_DEPTH ? abandon_outermost(slicer, lane, MAX_DEPTH / 2) : 0;
}

/* The innermost of the `depth` outermost open slices that has this name, or NULL. */
static struct tw_open_slice *find_open(const struct tw_slice_lane *lane, size_t depth,
                                       const struct tw_trace_name *name) {
    while (depth-- > 0)
        if (lane->stack[depth].name == name)
            return &lane->stack[depth];
    return NULL;
}

/* A slice that is left out passes on to those around it the time of the slices within it. */
static int finish_slice(const struct tw_slicer *slicer, const struct tw_slice_lane *lane,
                        struct tw_open_slice *open, const struct step *end) {
    uint64_t begin_ns = open->begin_ns, end_ns = TW_MAX(begin_ns, end->time_ns);
    const bool is_shown = TW_LIKELY(!slicer->filter) ||
                          (!open->is_hidden && tw_filter_clip(slicer->filter, &begin_ns, &end_ns));
    const uint64_t duration_ns = end_ns - begin_ns;
    const size_t n_outer = (size_t)(open - lane->stack);
    if (n_outer > 0)
        open[-1].children_ns += is_shown ? duration_ns : open->children_ns;
    struct tw_open_slice *namesake = find_open(lane, n_outer, open->name);
    if (namesake)
        namesake->recursive_ns += is_shown ? duration_ns : open->recursive_ns;
    if (!is_shown) {
        leave_out(slicer, open->tag);
        return leave_out(slicer, end->tag);
    }
    const struct tw_trace_slice slice = {
        .kind = end->kind == STEP_LATE_END ? TW_SLICE_ENDED_LATE : TW_SLICE_FINISHED,
        .has_end_event = end->kind != STEP_IMPLIED_END && end->time_ns <= end_ns,
        .name = open->name,
        .category = open->category,
        .track = lane->track,
        .process = open->process,
        .begin_ns = begin_ns,
        .duration_ns = duration_ns,
        .self_ns = duration_ns - TW_MIN(open->children_ns, duration_ns),
        .recursive_ns = TW_MIN(open->recursive_ns, duration_ns),
        .depth = open->depth,
        .tag = open->tag,
        .end_tag = end->tag,
        .parent_tag = open->parent_tag,
        .outer = lane->stack,
        .n_outer = n_outer,
    };
    return slicer->handle(slicer->context, &slice);
}

/* As in Perfetto, an end with a name closes the innermost slice of that name. */
static int close_slice(struct tw_slicer *slicer, struct tw_slice_lane *lane,
                       const struct step *end) {
    struct tw_open_slice *innermost = lane->depth > 0 ? &lane->stack[lane->depth - 1] : NULL;
    struct tw_open_slice *open = end->name ? find_open(lane, lane->depth, end->name) : innermost;
    if (!open) {
        slicer->n_unmatched_ends += !end->is_hidden &&
                                    tw_filter_keeps_category(slicer->filter, NULL) &&
                                    tw_filter_keeps_time(slicer->filter, end->time_ns);
        return leave_out(slicer, end->tag);
    }
    const int rc = finish_slice(slicer, lane, open, end);
    lane->depth--;
    if (open < innermost)
        memmove(open, open + 1, (size_t)(innermost - open) * sizeof *open);
    return rc;
}

static int take_step(struct tw_slicer *slicer, struct tw_slice_lane *lane,
                     const struct step *step) {
    slicer->n_out_of_order += step->time_ns < lane->taken_ns;
    lane->taken_ns = TW_MAX(lane->taken_ns, step->time_ns);
    switch (step->kind) {
    case STEP_BEGIN:
        return open_slice(slicer, lane, step);
    case STEP_INSTANT:
        return hand_over_mark(slicer, lane, TW_SLICE_INSTANT, opened_by(lane, step));
    case STEP_GAP:
        return abandon_outermost(slicer, lane, lane->depth);
    default:
        return close_slice(slicer, lane, step);
    }
}

static int compare_steps(const void *left, const void *right) {
    const struct step *a = left;
    const struct step *b = right;
    if (a->time_ns != b->time_ns)
        return a->time_ns < b->time_ns ? -1 : 1;
    return (int32_t)(a->order - b->order);
}

/* Gives back the room of a track that has gone quiet, so that memory follows the window's size. */
static void trim(struct tw_slice_lane *lane) {
    if (lane->n_steps >= lane->steps_capacity / 4)
        return;
    struct step *smaller = reallocarray(lane->steps, lane->n_steps + 1, sizeof *smaller);
    if (smaller) {
        lane->steps = smaller;
        lane->steps_capacity = lane->n_steps + 1;
    }
}

static int take_earliest(struct tw_slicer *slicer, struct tw_slice_lane *lane, size_t count) {
    if (lane->needs_sorting)
        qsort(lane->steps, lane->n_steps, sizeof *lane->steps, compare_steps);
    lane->needs_sorting = false;
    int rc = 0;
    for (size_t i = 0; i < count && rc == 0; i++)
        rc = take_step(slicer, lane, &lane->steps[i]);
    lane->n_steps -= count;
    lane->n_old_steps = lane->n_steps;
    if (count > 0)
        memmove(lane->steps, lane->steps + count, lane->n_steps * sizeof *lane->steps);
    trim(lane);
    return rc;
}

static int advance(struct tw_slicer *slicer, struct tw_slice_window *window) {
    int rc = 0;
    size_t n_kept = 0;
    for (size_t i = 0; i < window->n_lanes && rc == 0; i++) {
        struct tw_slice_lane *lane = &slicer->lanes[window->lanes[i]];
        rc = take_earliest(slicer, lane, lane->n_old_steps);
        if (lane->n_steps > 0)
            window->lanes[n_kept++] = window->lanes[i];
    }
    window->n_lanes = n_kept;
    window->n_new_events = 0;
    return rc;
}

/* A lane keeps the window that it joined, even if a descriptor then changes the kind of track. */
static int join_window(struct tw_slicer *slicer, struct tw_slice_lane *lane,
                       const struct tw_trace_track *track) {
    struct tw_slice_window *window =
        track->is_thread ? &slicer->thread_window : &slicer->shared_window;
    if (!TW_ARRAY_REACH(window->lanes, window->capacity, window->n_lanes))
        return -ENOMEM;
    window->lanes[window->n_lanes++] = track->index;
    lane->track = track;
    lane->window = window;
    return 0;
}

static bool is_hidden(const struct tw_trace_filter *filter, const struct tw_trace_event *event,
                      enum step_kind kind) {
    const bool opens = kind == STEP_BEGIN || kind == STEP_INSTANT;
    return (event->process && !tw_filter_keeps_process(filter, event->process)) ||
           (opens && !tw_filter_keeps_category(filter, event->category));
}

static inline int enqueue(struct tw_slicer *slicer, const struct tw_trace_event *event,
                          enum step_kind kind, uint64_t time_ns) {
    const struct tw_trace_track *track = event->track;
    if (!TW_ARRAY_REACH(slicer->lanes, slicer->lanes_capacity, track->index))
        return -ENOMEM;
    struct tw_slice_lane *lane = &slicer->lanes[track->index];
    if (!TW_ARRAY_REACH(lane->steps, lane->steps_capacity, lane->n_steps) ||
        (lane->n_steps == 0 && join_window(slicer, lane, track) < 0))
        return -ENOMEM;
    lane->needs_sorting |= time_ns < lane->newest_ns;
    lane->newest_ns = TW_MAX(lane->newest_ns, time_ns);
    lane->steps[lane->n_steps++] = (struct step){
        time_ns,        slicer->n_queued++,
        (uint8_t)kind,  TW_UNLIKELY(slicer->filter) && is_hidden(slicer->filter, event, kind),
        event->name,    event->category,
        event->process, event->tag};

    struct tw_slice_window *window = lane->window;
    const size_t limit =
        window == &slicer->thread_window ? THREAD_WINDOW_EVENTS : SHARED_WINDOW_EVENTS;
    return ++window->n_new_events < limit ? 0 : advance(slicer, window);
}

int tw_slicer_add(struct tw_slicer *slicer, const struct tw_trace_event *event) {
    if (event->type == TW_EVENT_TYPE_COUNTER)
        return 0;
    enum step_kind kind = event->type == TW_EVENT_TYPE_BEGIN ? STEP_BEGIN : STEP_INSTANT;
    if (event->type == TW_EVENT_TYPE_END)
        kind = event->is_late ? STEP_LATE_END : STEP_END;
    const int rc = enqueue(slicer, event, kind, event->time_ns);
    if (TW_LIKELY(!event->is_complete) || rc < 0)
        return rc;
    return enqueue(slicer, event, STEP_IMPLIED_END, event->time_ns + event->duration_ns);
}

/* Markers have no track in the trace, so each thread gets one in a scope that nothing else uses. */
int tw_slicer_add_marker(struct tw_slicer *slicer, struct tw_trace_model *model,
                         const struct tw_kernel_event *marker) {
    struct tw_trace_event event = {.time_ns = marker->time_ns, .name = marker->name};
    if (marker->kind == TW_KERNEL_MARK_BEGIN)
        event.type = TW_EVENT_TYPE_BEGIN;
    else if (marker->kind == TW_KERNEL_MARK_END)
        event.type = TW_EVENT_TYPE_END;
    else if (marker->kind == TW_KERNEL_MARK_INSTANT)
        event.type = TW_EVENT_TYPE_INSTANT;
    else
        return 0;
    if (!tw_filter_keeps_task(slicer->filter, marker->machine, marker->tid))
        return 0;
    struct tw_trace_track *track =
        tw_model_track(model, UINT64_MAX - marker->machine, (uint32_t)marker->tid);
    if (!track)
        return -ENOMEM;
    track->is_thread = true;
    event.track = track;
    return tw_slicer_add(slicer, &event);
}

int tw_slicer_add_gap(struct tw_slicer *slicer, const struct tw_trace_track *track) {
    if (track->index >= slicer->lanes_capacity)
        return 0;
    const struct tw_trace_event nothing = {.track = track};
    return enqueue(slicer, &nothing, STEP_GAP, slicer->lanes[track->index].newest_ns);
}

int tw_slicer_finish(struct tw_slicer *slicer) {
    int rc = 0;
    for (size_t i = 0; i < slicer->lanes_capacity && rc == 0; i++) {
        struct tw_slice_lane *lane = &slicer->lanes[i];
        rc = take_earliest(slicer, lane, lane->n_steps);
        if (rc == 0)
            rc = abandon_outermost(slicer, lane, lane->depth);
    }
    return rc;
}

void tw_slicer_deinit(struct tw_slicer *slicer) {
    for (size_t i = 0; i < slicer->lanes_capacity; i++) {
        free(slicer->lanes[i].steps);
        free(slicer->lanes[i].stack);
    }
    free(slicer->lanes);
    free(slicer->thread_window.lanes);
    free(slicer->shared_window.lanes);
}
