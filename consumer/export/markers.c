#include "consumer/export/markers.h"

#include <errno.h>

/* Markers have no tracks in the trace, so theirs are in scopes that nothing else uses. */
#define THREAD_SCOPES (UINT64_C(3) << 62)
#define ASYNC_SCOPES (UINT64_C(2) << 62)
#define COUNTER_SCOPES (UINT64_C(1) << 62)

static struct tw_trace_track *thread_track(struct tw_trace_model *model,
                                           const struct tw_kernel_event *marker) {
    struct tw_trace_track *track =
        tw_model_track(model, THREAD_SCOPES | marker->machine, (uint32_t)marker->tid);
    if (!track || (track->thread && marker->kind == TW_KERNEL_MARK_END))
        return track;
    track->is_thread = true;
    track->thread = tw_model_thread(model, marker->machine, marker->other_tid, marker->tid);
    track->process = track->thread ? track->thread->process : NULL;
    return track->thread ? track : NULL;
}

static struct tw_trace_track *process_track(struct tw_trace_model *model,
                                            const struct tw_kernel_event *marker, uint64_t scopes,
                                            uint64_t id) {
    struct tw_trace_process *process = tw_model_process(model, marker->machine, marker->other_tid);
    const uint64_t name = marker->name ? marker->name->index + 1 : 0;
    struct tw_trace_track *track =
        process ? tw_model_track(model, scopes | name << 32 | process->index, id) : NULL;
    if (track) {
        track->name = marker->name;
        track->process = process;
    }
    return track;
}

static struct tw_trace_track *track_of(struct tw_trace_model *model,
                                       const struct tw_kernel_event *marker) {
    uint64_t cookie;
    memcpy(&cookie, &marker->value, sizeof cookie);
    switch (marker->kind) {
    case TW_KERNEL_MARK_COUNTER:
        return process_track(model, marker, COUNTER_SCOPES, 0);
    case TW_KERNEL_MARK_ASYNC_BEGIN:
    case TW_KERNEL_MARK_ASYNC_END:
        return process_track(model, marker, ASYNC_SCOPES, cookie);
    default:
        return thread_track(model, marker);
    }
}

int tw_marker_convert(struct tw_trace_model *model, const struct tw_kernel_event *marker,
                      struct tw_trace_event *event) {
    static const enum tw_event_type types[] = {
        [TW_KERNEL_MARK_BEGIN] = TW_EVENT_TYPE_BEGIN,
        [TW_KERNEL_MARK_END] = TW_EVENT_TYPE_END,
        [TW_KERNEL_MARK_COUNTER] = TW_EVENT_TYPE_COUNTER,
        [TW_KERNEL_MARK_INSTANT] = TW_EVENT_TYPE_INSTANT,
        [TW_KERNEL_MARK_ASYNC_BEGIN] = TW_EVENT_TYPE_BEGIN,
        [TW_KERNEL_MARK_ASYNC_END] = TW_EVENT_TYPE_END,
    };
    const struct tw_trace_track *track = track_of(model, marker);
    if (!track)
        return -ENOMEM;
    *event = (struct tw_trace_event){.type = types[marker->kind],
                                     .time_ns = marker->time_ns,
                                     .name = marker->name,
                                     .track = track,
                                     .process = track->process,
                                     .thread = track->thread};
    return 0;
}
