#include "consumer/report/report.h"

#include <errno.h>

#include "consumer/report/losses/trace_losses.h"
#include "consumer/trace/slices/slices.h"

/* While the trace is read, the report's rows stand at the index of what they describe, with empty
 * ones between, and its row counts are the arrays' capacities. */
struct tally {
    struct tw_report *report;
    struct tw_slicer slicer;
    struct tw_slicer marker_slicer; /* apart, since markers are not track events */
    uint64_t first_ns;
    uint64_t last_ns;
    size_t notices_capacity;
};

/* Makes the rows, whether or not there is anything to count in them. */
static inline int charge(struct tw_report *report, const struct tw_trace_process *process,
                         const struct tw_trace_thread *thread, bool has_event) {
    if (!TW_ARRAY_REACH(report->processes, report->n_processes, process->index))
        return -ENOMEM;
    report->processes[process->index].process = process;
    report->processes[process->index].n_events += has_event;
    if (thread) {
        if (!TW_ARRAY_REACH(report->threads, report->n_threads, thread->index))
            return -ENOMEM;
        report->threads[thread->index].thread = thread;
        report->threads[thread->index].n_events += has_event;
    }
    report->n_events += has_event;
    return 0;
}

static inline void cover(struct tally *tally, uint64_t begin_ns, uint64_t end_ns) {
    tally->first_ns = TW_MIN(tally->first_ns, begin_ns);
    tally->last_ns = TW_MAX(tally->last_ns, end_ns);
}

/* Only its begin tells whether a filter keeps an end, so count_filtered_slice() counts those. */
static int count_event(void *context, const struct tw_trace_event *event) {
    struct tally *tally = context;
    const struct tw_trace_filter *filter = tally->report->filter;
    if (TW_LIKELY(!filter) ||
        (event->type != TW_EVENT_TYPE_END && tw_filter_keeps_event(filter, event))) {
        if (charge(tally->report, event->process, event->thread, true) < 0)
            return -ENOMEM;
        cover(tally, event->time_ns, event->time_ns + (filter ? 0 : event->duration_ns));
    }
    return tw_slicer_add(&tally->slicer, event);
}

static int pass_on_gap(void *context, const struct tw_trace_track *track) {
    struct tally *tally = context;
    return tw_slicer_add_gap(&tally->slicer, track);
}

static int count_kernel_event(void *context, const struct tw_kernel_event *event) {
    struct tally *tally = context;
    struct tw_report *report = tally->report;
    const struct tw_trace_filter *filter = report->filter;
    if (!tw_filter_keeps_category(filter, NULL))
        return 0;
    if (!tw_kernel_event_is_marker(event))
        return tw_schedule_add(&report->schedule, event);
    report->n_markers += tw_filter_keeps_time(filter, event->time_ns) &&
                         tw_filter_keeps_task(filter, event->machine, event->tid);
    return tw_slicer_add_marker(&tally->marker_slicer, &report->trace.model, event);
}

static int count_sample(void *context, const struct tw_trace_sample *sample) {
    struct tw_report *report = ((struct tally *)context)->report;
    if (!tw_filter_keeps_sample(report->filter, sample))
        return 0;
    report->n_samples++;
    return tw_profiles_add(&report->profiles, sample);
}

static int count_slice(void *context, const struct tw_trace_slice *slice) {
    struct tw_report *report = ((struct tally *)context)->report;
    const struct tw_span name = tw_name_text(slice->name);
    const size_t index = name.size > 0 ? slice->name->index + 1 : 0;
    if (!TW_ARRAY_REACH(report->slices, report->n_slices, index))
        return -ENOMEM;
    struct tw_slice_row *row = &report->slices[index];
    row->name = name;
    row->count++;
    if (slice->kind == TW_SLICE_INSTANT || slice->kind == TW_SLICE_UNFINISHED) {
        ++*(slice->kind == TW_SLICE_INSTANT ? &row->n_instants : &row->n_unfinished);
        return 0;
    }
    row->n_late_ends += slice->kind == TW_SLICE_ENDED_LATE;
    row->total_ns += slice->duration_ns - slice->recursive_ns;
    row->self_ns += slice->self_ns;
    if (slice->process)
        report->processes[slice->process->index].self_ns += slice->self_ns;
    return tw_durations_add(&row->durations, slice->duration_ns);
}

static int count_filtered_slice(void *context, const struct tw_trace_slice *slice) {
    struct tally *tally = context;
    const struct tw_trace_thread *thread = slice->track->thread;
    if (charge(tally->report, slice->process,
               thread && thread->process == slice->process ? thread : NULL,
               slice->has_end_event) < 0)
        return -ENOMEM;
    cover(tally, slice->begin_ns, slice->begin_ns + slice->duration_ns);
    return count_slice(tally, slice);
}

static int largest_first(uint64_t a, uint64_t b) {
    return (a < b) - (a > b);
}

static int compare_slices(const void *left, const void *right) {
    const struct tw_slice_row *a = left;
    const struct tw_slice_row *b = right;
    if (a->self_ns != b->self_ns)
        return largest_first(a->self_ns, b->self_ns);
    if (a->count != b->count || a->count == 0)
        return largest_first(a->count, b->count);
    return tw_text_compare(a->name, b->name);
}

static int compare_processes(const void *left, const void *right) {
    const struct tw_process_row *a = left;
    const struct tw_process_row *b = right;
    if (a->self_ns != b->self_ns)
        return largest_first(a->self_ns, b->self_ns);
    if (!a->process || !b->process)
        return !a->process - !b->process;
    if (a->n_events != b->n_events)
        return largest_first(a->n_events, b->n_events);
    return largest_first(b->process->index, a->process->index);
}

static int compare_threads(const void *left, const void *right) {
    const struct tw_thread_row *a = left;
    const struct tw_thread_row *b = right;
    if (!a->thread || !b->thread)
        return !a->thread - !b->thread;
    if (a->thread->process != b->thread->process)
        return largest_first(b->thread->process->index, a->thread->process->index);
    if (a->n_events != b->n_events)
        return largest_first(a->n_events, b->n_events);
    return largest_first(b->thread->index, a->thread->index);
}

/* Every order puts the empty rows last, where these cut them off. */
static void rank_slices(struct tw_report *report) {
    if (report->n_slices > 0)
        qsort(report->slices, report->n_slices, sizeof *report->slices, compare_slices);
    while (report->n_slices > 0 && report->slices[report->n_slices - 1].count == 0)
        report->n_slices--;
    for (size_t i = 0; i < report->n_slices; i++)
        tw_durations_sort(&report->slices[i].durations);
}

static void group_threads(struct tw_report *report) {
    if (report->n_threads > 0)
        qsort(report->threads, report->n_threads, sizeof *report->threads, compare_threads);
    while (report->n_threads > 0 && !report->threads[report->n_threads - 1].thread)
        report->n_threads--;
    for (size_t i = 0; i < report->n_threads; i++) {
        struct tw_process_row *row = &report->processes[report->threads[i].thread->process->index];
        if (row->n_threads++ == 0)
            row->threads = &report->threads[i];
    }
}

static void rank_processes(struct tw_report *report) {
    if (report->n_processes > 0)
        qsort(report->processes, report->n_processes, sizeof *report->processes, compare_processes);
    while (report->n_processes > 0 && !report->processes[report->n_processes - 1].process)
        report->n_processes--;
}

static int add_notice(void *context, uint32_t machine, struct tw_span text) {
    struct tally *tally = context;
    struct tw_report *report = tally->report;
    if (!TW_ARRAY_REACH(report->notices, tally->notices_capacity, report->n_notices))
        return -ENOMEM;
    report->notices[report->n_notices++] = (struct tw_notice){text, machine};
    return 0;
}

static int gather_losses(struct tally *tally) {
    struct tw_report *report = tally->report;
    TW_ID_MAP_FOREACH(const struct tw_trace_machine, machine, &report->trace.model.machines)
        report->n_undecodable_events += machine->losses.n_undecodable_events;
    const int rc = tw_trace_gather_losses(&report->trace, &report->losses, add_notice, tally);
    if (rc < 0 || report->trace.samples.n_raw_packets == 0)
        return rc;
    return add_notice(tally, 0, tw_span_of_text(TW_RAW_SAMPLES_NOTICE));
}

static void tally_deinit(struct tally *tally) {
    tw_slicer_deinit(&tally->slicer);
    tw_slicer_deinit(&tally->marker_slicer);
}

int tw_report_read(struct tw_report *report, int fd, const char *name, struct tw_error *error) {
    TW_AUTO(tally_deinit)
    struct tally tally = {
        report,
        {report->filter ? count_filtered_slice : count_slice, &tally, .filter = report->filter},
        {count_slice, &tally, .filter = report->filter},
        .first_ns = UINT64_MAX};
    const struct tw_trace_visitor visitor = {&tally, count_event, pass_on_gap, count_kernel_event,
                                             .on_sample = count_sample};
    report->schedule.filter = report->filter;
    const int rc = tw_trace_read(&report->trace, fd, name, &visitor, error);
    if (rc < 0)
        return rc;
    if (tw_slicer_finish(&tally.slicer) < 0 || tw_slicer_finish(&tally.marker_slicer) < 0 ||
        tw_schedule_finish(&report->schedule) < 0 ||
        tw_profiles_finish(&report->profiles, &report->trace.model.stacks) < 0 ||
        gather_losses(&tally) < 0)
        return tw_error_no_memory(error);
    report->duration_ns = tally.last_ns - TW_MIN(tally.first_ns, tally.last_ns);
    report->n_unmatched_ends = tally.slicer.n_unmatched_ends;
    report->n_out_of_order = tally.slicer.n_out_of_order;
    rank_slices(report);
    group_threads(report);
    rank_processes(report);
    return 0;
}

const struct tw_profile *tw_report_next_profile(const struct tw_report *report,
                                                const struct tw_profile *previous) {
    const void *trigger =
        previous ? previous->trigger->entry.hh.next : report->trace.model.stacks.triggers.entries;
    return tw_id_map_find(&report->profiles, (struct tw_id){0, (uintptr_t)trigger});
}

void tw_report_deinit(struct tw_report *report) {
    for (size_t i = 0; i < report->n_slices; i++)
        tw_durations_deinit(&report->slices[i].durations);
    free(report->slices);
    free(report->processes);
    free(report->threads);
    free(report->notices);
    tw_schedule_deinit(&report->schedule);
    tw_profiles_deinit(&report->profiles);
    tw_losses_deinit(&report->losses);
    tw_trace_deinit(&report->trace);
}
