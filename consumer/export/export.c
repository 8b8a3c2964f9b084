#include "consumer/export/export.h"

#include "consumer/export/details.h"
#include "consumer/export/flows.h"
#include "consumer/export/markers.h"
#include "consumer/export/tasks.h"

/* A begin's tag is its slice's id, which counts from 1. Those of ends count from here. */
#define END_TAGS (UINT64_C(1) << 63)

/* A call that a sample has used, by its address. */
struct frame {
    struct tw_id_entry entry;
    const struct tw_trace_call *call;
    uint64_t id;
};

struct tw_export {
    struct tw_trace_model *model;
    struct tw_format *format;
    const struct tw_trace_filter *filter;
    struct tw_slicer slicer;
    struct tw_details details;
    struct tw_flow_steps flow_steps;
    struct tw_schedule schedule;
    struct tw_id_map frames;
    double *sums; /* of incremental counters, by the track's index */
    size_t sums_capacity;
    uint64_t n_begins, n_ends;
    struct tw_export_totals totals;
};

static void forget_details(void *context, uint64_t tag) {
    tw_details_forget(&((struct tw_export *)context)->details, tag);
}

static bool begins_with_parent(const struct tw_export *export, const struct tw_trace_slice *slice) {
    if (slice->n_outer == 0)
        return false;
    uint64_t begin_ns = slice->outer[slice->n_outer - 1].begin_ns, end_ns = UINT64_MAX;
    tw_filter_clip(export->filter, &begin_ns, &end_ns);
    return begin_ns == slice->begin_ns;
}

static int put_slice(void *context, const struct tw_trace_slice *slice) {
    struct tw_export *export = context;
    struct tw_slice_record record = {slice,
                                     {tw_details_borrow(&export->details, slice->tag)},
                                     begins_with_parent(export, slice)};
    if (slice->end_tag >= END_TAGS)
        record.details[1] = tw_details_borrow(&export->details, slice->end_tag);
    export->totals.n_slices++;
    int rc = export->format->methods->put_slice(export->format, &record);
    const uint64_t tags[] = {slice->tag, slice->end_tag};
    for (size_t i = 0; i < TW_COUNT(tags) && rc == 0; i++) {
        if (record.details[i].size == 0)
            continue;
        const struct tw_flow_end end = {slice->tag, slice->begin_ns + i * slice->duration_ns,
                                        slice->track};
        rc = tw_flow_steps_add(&export->flow_steps, record.details[i], end);
        tw_details_forget(&export->details, tags[i]);
    }
    return rc;
}

static int put_counter(struct tw_export *export, const struct tw_trace_event *event, double value) {
    const struct tw_trace_track *track = event->track;
    if (track->multiplier != 0)
        value *= (double)track->multiplier;
    if (track->is_incremental) {
        if (!TW_ARRAY_REACH(export->sums, export->sums_capacity, track->index))
            return -ENOMEM;
        value = export->sums[track->index] += value;
    }
    if (!tw_filter_keeps_event(export->filter, event))
        return 0;
    export->totals.n_counter_values++;
    const struct tw_counter_record record = {track, event->process, event->time_ns, value};
    return export->format->methods->put_counter(export->format, &record);
}

static double counter_value(struct tw_span event) {
    const struct tw_wire_field real = tw_wire_find(event, TW_EVENT_DOUBLE_COUNTER_VALUE);
    double value;
    memcpy(&value, &real.value, sizeof value);
    return real.number ? value : (double)(int64_t)tw_wire_find(event, TW_EVENT_COUNTER_VALUE).value;
}

static int add_event(void *context, const struct tw_trace_event *event) {
    struct tw_export *export = context;
    if (event->type == TW_EVENT_TYPE_COUNTER)
        return put_counter(export, event, counter_value(event->encoded));
    struct tw_trace_event tagged = *event;
    tagged.tag =
        event->type == TW_EVENT_TYPE_END ? END_TAGS + export->n_ends++ : ++export->n_begins;
    const int rc = tw_details_keep(&export->details, &tagged);
    return rc < 0 ? rc : tw_slicer_add(&export->slicer, &tagged);
}

static int add_marker(struct tw_export *export, const struct tw_kernel_event *marker) {
    struct tw_trace_event event;
    if (tw_marker_convert(export->model, marker, &event) < 0)
        return -ENOMEM;
    return event.type == TW_EVENT_TYPE_COUNTER ? put_counter(export, &event, marker->value)
                                               : add_event(export, &event);
}

static int put_turn(void *context, const struct tw_turn *turn) {
    struct tw_export *export = context;
    if (!tw_filter_keeps_category(export->filter, NULL))
        return 0;
    export->totals.n_turns++;
    return export->format->methods->put_turn
               ? export->format->methods->put_turn(export->format, turn)
               : 0;
}

static int add_kernel_event(void *context, const struct tw_kernel_event *event) {
    struct tw_export *export = context;
    return tw_kernel_event_is_marker(event) ? add_marker(export, event)
                                            : tw_schedule_add(&export->schedule, event);
}

/* Sets `*id` to 0 for no call at all. False when memory is short. */
static bool number_call(struct tw_export *export, const struct tw_trace_call *call, uint64_t *id) {
    *id = 0;
    if (!call)
        return true;
    struct frame *frame =
        tw_id_map_obtain(&export->frames, (struct tw_id){0, (uintptr_t)call}, sizeof *frame);
    if (!frame)
        return false;
    if (!frame->call) {
        frame->call = call;
        frame->id = tw_id_map_count(&export->frames);
    }
    *id = frame->id;
    return true;
}

static int add_sample(void *context, const struct tw_trace_sample *sample) {
    struct tw_export *export = context;
    if (!tw_filter_keeps_sample(export->filter, sample))
        return 0;
    uint64_t frame_id;
    if (!number_call(export, sample->call, &frame_id))
        return -ENOMEM;
    export->totals.n_samples++;
    return export->format->methods->put_sample(export->format, sample, frame_id);
}

/* Callers join the end of the map as it is walked. */
static int put_frames(struct tw_export *export) {
    TW_ID_MAP_FOREACH(const struct frame, frame, &export->frames) {
        struct tw_frame_record record = {frame->id, .function = frame->call->function};
        const int rc = number_call(export, frame->call->caller, &record.caller_id)
                           ? export->format->methods->put_frame(export->format, &record)
                           : -ENOMEM;
        if (rc < 0)
            return rc;
    }
    return 0;
}

struct tw_export *tw_export_new(struct tw_trace_model *model, struct tw_format *format,
                                const struct tw_trace_filter *filter) {
    struct tw_export *export = malloc(sizeof *export);
    if (export)
        *export = (struct tw_export){
            .model = model,
            .format = format,
            .filter = filter,
            .slicer = {.handle = put_slice,
                       .context = export,
                       .filter = filter,
                       .on_left_out = forget_details},
            .flow_steps = {.format = format},
            .schedule = {.on_turn = put_turn, .context = export, .filter = filter}};
    return export;
}

void tw_export_free(struct tw_export *export) {
    if (!export)
        return;
    tw_slicer_deinit(&export->slicer);
    tw_details_deinit(&export->details);
    tw_flow_steps_deinit(&export->flow_steps);
    tw_schedule_deinit(&export->schedule);
    tw_id_map_deinit(&export->frames);
    free(export->sums);
    free(export);
}

struct tw_trace_visitor tw_export_visitor(struct tw_export *export) {
    return (struct tw_trace_visitor){.context = export,
                                     .on_event = add_event,
                                     .on_kernel_event = add_kernel_event,
                                     .on_sample = add_sample,
                                     .wants_viewer_events = true};
}

int tw_export_finish(struct tw_export *export) {
    if (tw_schedule_finish(&export->schedule) < 0)
        return -ENOMEM;
    tw_tasks_name_threads(&export->schedule, export->model);
    TW_ID_MAP_FOREACH(struct tw_trace_track, track, &export->model->tracks)
        tw_track_inherit(track);
    int rc = tw_slicer_finish(&export->slicer);
    if (rc == 0)
        rc = tw_flow_steps_link(&export->flow_steps);
    if (rc == 0 && export->totals.n_turns > 0 && export->format->methods->put_task)
        rc = tw_tasks_put(&export->schedule, export->model, export->format);
    if (rc == 0)
        rc = export->format->methods->put_model(export->format, export->model);
    if (rc == 0)
        rc = put_frames(export);
    return rc < 0 ? rc : export->format->methods->finish(export->format);
}

struct tw_export_totals tw_export_totals(const struct tw_export *export) {
    struct tw_export_totals totals = export->totals;
    totals.n_out_of_order = export->slicer.n_out_of_order;
    return totals;
}
