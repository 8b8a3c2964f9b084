#include "consumer/trace/kernel/timeline.h"

#include <errno.h>

enum {
    WINDOW_EVENTS = 1 << 20,
    MAX_RUN_EVENTS = 1024, /* a run is freed only as a whole */
};

struct tw_timeline_run {
    uint64_t serial;
    uint32_t next, count;
    struct tw_kernel_event events[];
};

static bool precedes(const struct tw_timeline_run *a, const struct tw_timeline_run *b) {
    const uint64_t a_ns = a->events[a->next].time_ns, b_ns = b->events[b->next].time_ns;
    return a_ns != b_ns ? a_ns < b_ns : a->serial < b->serial;
}

static int close_run(struct tw_timeline *timeline) {
    const size_t size = timeline->n_newest * sizeof *timeline->newest;
    /* NOLINTNEXTLINE(bugprone-sizeof-expression): its items are pointers */
    if (!TW_ARRAY_REACH(timeline->runs, timeline->runs_capacity, timeline->n_runs))
        return -ENOMEM;
    struct tw_timeline_run *run = malloc(sizeof *run + size);
    if (!run)
        return -ENOMEM;
    *run = (struct tw_timeline_run){timeline->n_runs_ever++, 0, (uint32_t)timeline->n_newest};
    memcpy(run->events, timeline->newest, size);
    timeline->n_waiting += timeline->n_newest;
    timeline->n_newest = 0;

    size_t at = timeline->n_runs++;
    for (; at > 0 && precedes(run, timeline->runs[(at - 1) / 2]); at = (at - 1) / 2)
        timeline->runs[at] = timeline->runs[(at - 1) / 2];
    timeline->runs[at] = run;
    return 0;
}

static void sink_first_run(struct tw_timeline *timeline) {
    struct tw_timeline_run **runs = timeline->runs, *run = runs[0];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < timeline->n_runs; at = child) {
        child += child + 1 < timeline->n_runs && precedes(runs[child + 1], runs[child]);
        if (!precedes(runs[child], run))
            break;
        runs[at] = runs[child];
    }
    runs[at] = run;
}

static int release_earliest(struct tw_timeline *timeline) {
    struct tw_timeline_run *run = timeline->runs[0];
    const struct tw_kernel_event event = run->events[run->next++];
    timeline->n_waiting--;
    if (run->next == run->count) {
        timeline->runs[0] = timeline->runs[--timeline->n_runs];
        free(run);
    }
    if (timeline->n_runs > 0)
        sink_first_run(timeline);
    if (event.kind < TW_KERNEL_GAP) {
        timeline->n_out_of_order += event.time_ns < timeline->passed_ns;
        timeline->passed_ns = TW_MAX(timeline->passed_ns, event.time_ns);
    }
    return timeline->handle(timeline->context, &event);
}

static int advance(struct tw_timeline *timeline, size_t n_kept) {
    int rc = timeline->n_newest > 0 ? close_run(timeline) : 0;
    while (rc == 0 && timeline->n_waiting > n_kept)
        rc = release_earliest(timeline);
    return rc;
}

int tw_timeline_add(struct tw_timeline *timeline, const struct tw_kernel_event *event) {
    const size_t count = timeline->n_newest;
    if (count == MAX_RUN_EVENTS ||
        (count > 0 && event->time_ns < timeline->newest[count - 1].time_ns)) {
        const int rc = advance(timeline, WINDOW_EVENTS);
        if (rc < 0)
            return rc;
    }
    if (!TW_ARRAY_REACH(timeline->newest, timeline->newest_capacity, timeline->n_newest))
        return -ENOMEM;
    timeline->newest[timeline->n_newest++] = *event;
    return 0;
}

int tw_timeline_add_named(struct tw_timeline *timeline, struct tw_trace_model *model,
                          struct tw_kernel_event *event, struct tw_span name) {
    event->name = name.size > 0 ? tw_model_name(model, name) : NULL;
    return name.size > 0 && !event->name ? -ENOMEM : tw_timeline_add(timeline, event);
}

int tw_timeline_finish(struct tw_timeline *timeline) {
    return advance(timeline, 0);
}

void tw_timeline_deinit(struct tw_timeline *timeline) {
    for (size_t i = 0; i < timeline->n_runs; i++)
        free(timeline->runs[i]);
    free((void *)timeline->runs);
    free(timeline->newest);
}
