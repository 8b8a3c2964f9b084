/* The report for scripts. Keys may be added, but none is ever renamed or changes its meaning. */
#include "consumer/report/report.h"

#include "consumer/report/json/profiles.h"
#include "consumer/report/json/values.h"

static json_t *slice_json(const void *item) {
    const struct tw_slice_row *row = item;
    const struct tw_durations *durations = &row->durations;
    const bool is_timed = durations->count > 0;
    const struct tw_json_member members[] = {
        {"name", tw_json_text(row->name)},
        {"count", tw_json_count(row->count)},
        {"total_ns", tw_json_count(row->total_ns)},
        {"self_ns", tw_json_count(row->self_ns)},
        {"p50_ns", tw_json_count_or_null(is_timed, tw_durations_percentile(durations, 50))},
        {"p99_ns", tw_json_count_or_null(is_timed, tw_durations_percentile(durations, 99))},
        {"max_ns", tw_json_count_or_null(is_timed, durations->max_ns)},
        {"percentiles_exact", json_boolean(tw_durations_are_exact(durations))},
        {"instants", tw_json_count(row->n_instants)},
        {"unfinished", tw_json_count(row->n_unfinished)},
        {"late_ends", tw_json_count(row->n_late_ends)},
    };
    return TW_JSON_OBJECT(members);
}

static json_t *thread_json(const void *item) {
    const struct tw_thread_row *row = item;
    const struct tw_json_member members[] = {
        {"tid", json_integer(row->thread->tid)},
        {"name", tw_json_text_or_null(tw_name_text(row->thread->name))},
        {"events", tw_json_count(row->n_events)},
    };
    return TW_JSON_OBJECT(members);
}

static json_t *process_json(const void *item) {
    const struct tw_process_row *row = item;
    const struct tw_json_member members[] = {
        {"pid", json_integer(row->process->pid)},
        {"name", tw_json_text_or_null(tw_name_text(row->process->name))},
        {"machine_id", tw_json_count(row->process->machine)},
        {"events", tw_json_count(row->n_events)},
        {"self_ns", tw_json_count(row->self_ns)},
        {"threads", TW_JSON_ARRAY(row->threads, row->n_threads, thread_json)},
    };
    return TW_JSON_OBJECT(members);
}

static json_t *cpu_process_json(const void *item) {
    const struct tw_cpu_process_row *row = item;
    const struct tw_json_member members[] = {
        {"pid", json_integer(row->leader->tid)},
        {"name", tw_json_text_or_null(tw_name_text(row->name))},
        {"machine_id", tw_json_count(row->leader->machine)},
        {"cpu_ns", tw_json_count(row->cpu_ns)},
        {"runs", tw_json_count(row->n_runs)},
        {"wait_ns", tw_json_count(row->wait_ns)},
        {"thread_count", tw_json_count(row->n_threads)},
    };
    return TW_JSON_OBJECT(members);
}

static json_t *cpu_thread_json(const void *item) {
    const struct tw_cpu_task *task = ((const struct tw_cpu_thread_row *)item)->task;
    const struct tw_json_member members[] = {
        {"tid", json_integer(task->tid)},
        {"name", tw_json_text_or_null(tw_name_text(task->name))},
        {"pid", json_integer(task->leader->tid)},
        {"machine_id", tw_json_count(task->machine)},
        {"cpu_ns", tw_json_count(task->cpu_ns)},
        {"runs", tw_json_count(task->n_runs)},
        {"wait_ns", tw_json_count(task->wait_ns)},
        {"waits", tw_json_count(task->n_waits)},
        {"max_wait_ns", tw_json_count_or_null(task->n_waits > 0, task->max_wait_ns)},
    };
    return TW_JSON_OBJECT(members);
}

static json_t *wait_json(const void *item) {
    const struct tw_wait *wait = item;
    const struct tw_json_member members[] = {
        {"tid", json_integer(wait->task->tid)},
        {"name", tw_json_text_or_null(tw_name_text(wait->task->name))},
        {"pid", json_integer(wait->task->leader->tid)},
        {"machine_id", tw_json_count(wait->task->machine)},
        {"begin_ns", tw_json_count(wait->begin_ns)},
        {"duration_ns", tw_json_count(wait->duration_ns)},
        {"cpu", tw_json_count(wait->cpu)},
        {"after", json_string(wait->was_preempted ? "preemption" : "waking")},
    };
    return TW_JSON_OBJECT(members);
}

static json_t *kernel_json(const struct tw_report *report) {
    const struct tw_kernel_totals *totals = &report->trace.kernel;
    const struct tw_schedule *schedule = &report->schedule;
    if (totals->n_events == 0)
        return json_null();
    const struct tw_json_member members[] = {
        {"events", tw_json_count(totals->n_events)},
        {"markers", tw_json_count(report->n_markers)},
        {"out_of_order_events", tw_json_count(totals->n_out_of_order)},
        {"begin_ns", tw_json_count(totals->first_ns)},
        {"duration_ns", tw_json_count(totals->last_ns - totals->first_ns)},
        {"cpus", tw_json_count(schedule->n_cpus)},
        {"busy_ns", tw_json_count(schedule->busy_ns)},
        {"idle_ns", tw_json_count(schedule->idle_ns)},
        {"has_wakings", json_boolean(schedule->has_wakings)},
        {"processes", TW_JSON_ARRAY(schedule->processes, schedule->n_processes, cpu_process_json)},
        {"threads", TW_JSON_ARRAY(schedule->threads, schedule->n_threads, cpu_thread_json)},
        {"longest_waits", TW_JSON_ARRAY(schedule->waits, schedule->n_waits, wait_json)},
    };
    return TW_JSON_OBJECT(members);
}

json_t *tw_loss_json(const struct tw_loss *loss) {
    const struct tw_json_member members[] = {
        {"cause", json_string(tw_loss_key(loss))},
        {"count", tw_json_count_or_null(loss->cause != TW_LOSS_UNCOUNTED, loss->count)},
        {"unit", json_string(tw_loss_unit(loss))},
        {"bytes", tw_json_count_or_null(loss->bytes > 0, loss->bytes)},
        {"producer", tw_json_text_or_null(loss->producer)},
        {"pid", loss->pid ? json_integer(loss->pid) : json_null()},
        {"buffer", tw_json_count_or_null(loss->has_buffer, loss->buffer)},
        {"description", tw_json_text(tw_span_of_text(tw_loss_describe(loss).text))},
        {"remedy", json_string(tw_loss_remedy(loss).text)},
    };
    return TW_JSON_OBJECT(members);
}

static json_t *loss_json(const void *item) {
    const struct tw_loss *loss = item;
    json_t *object = tw_loss_json(loss);
    if (json_object_set_new(object, "machine_id", tw_json_count(loss->machine)) == 0)
        return object;
    json_decref(object);
    return NULL;
}

static json_t *machines_json(const struct tw_trace_model *model) {
    json_t *array = json_array();
    TW_ID_MAP_FOREACH(const struct tw_trace_machine, machine, &model->machines) {
        const struct tw_alignment *alignment = &machine->alignment;
        const struct tw_json_member members[] = {
            {"id", tw_json_count(machine->id)},
            {"name", tw_json_text_or_null(tw_name_text(machine->name))},
            {"alignment", json_string(tw_alignment_key(alignment))},
            {"shift_ns", json_integer(alignment->shift_ns)},
            {"error_ns",
             tw_json_count_or_null(tw_alignment_has_bound(alignment), alignment->error_ns)},
            {"reference", tw_json_text_or_null(tw_span_of_text(alignment->reference))},
        };
        array = tw_json_appended(array, TW_JSON_OBJECT(members));
    }
    return array;
}

static json_t *notice_json(const void *item) {
    return tw_json_text(((const struct tw_notice *)item)->text);
}

int tw_report_print_json(const struct tw_report *report, FILE *out) {
    const struct tw_trace_flaws *flaws = &report->trace.flaws;
    const struct tw_json_member members[] = {
        {"format_version", tw_json_count(TW_JSON_FORMAT_VERSION)},
        {"filtered", json_boolean(report->filter)},
        {"events", tw_json_count(report->n_events)},
        {"lost_events", tw_json_count(report->losses.lost_events)},
        {"has_uncounted_loss", json_boolean(report->losses.has_uncounted)},
        {"undecodable_events", tw_json_count(report->n_undecodable_events)},
        {"unmatched_ends", tw_json_count(report->n_unmatched_ends)},
        {"out_of_order_events", tw_json_count(report->n_out_of_order)},
        {"damaged_packets", tw_json_count(flaws->n_damaged_packets)},
        {"truncated", json_boolean(flaws->is_truncated || flaws->is_garbled)},
        {"duration_ns", tw_json_count(report->duration_ns)},
        {"slices", TW_JSON_ARRAY(report->slices, report->n_slices, slice_json)},
        {"processes", TW_JSON_ARRAY(report->processes, report->n_processes, process_json)},
        {"machines", machines_json(&report->trace.model)},
        {"kernel", kernel_json(report)},
        {"profiles", tw_profiles_json(report)},
        {"sampled_switches", tw_json_count(report->trace.samples.n_switches)},
        {"losses", TW_JSON_ARRAY(report->losses.items, report->losses.count, loss_json)},
        {"notices", TW_JSON_ARRAY(report->notices, report->n_notices, notice_json)},
    };
    return tw_json_write(TW_JSON_OBJECT(members), out);
}
