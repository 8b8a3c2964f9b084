/* The report for people. Names stand last on their lines, so no width of theirs moves a column. */
#include "consumer/report/print/tables.h"

#include <inttypes.h>

#include "common/text/text.h"
#include "common/text/units.h"
#include "consumer/report/report.h"

enum {
    USUAL_WAITS = 10
};

const char *tw_plural(uint64_t count, const char *ending) {
    return count == 1 ? "" : ending;
}

struct tw_printable tw_name_or(struct tw_span name, const char *otherwise) {
    return tw_printable(name.size > 0 ? name : tw_span_of_text(otherwise));
}

void tw_print_rest(size_t n_rows, size_t max_rows, FILE *out) {
    if (n_rows > max_rows)
        fprintf(out, "%10s and %zu more; --all shows them\n", "...", n_rows - max_rows);
}

void tw_end_row(const struct tw_trace_model *model, uint32_t machine, FILE *out) {
    const struct tw_span name = tw_model_machine_name(model, machine);
    if (machine != 0 && name.size > 0)
        fprintf(out, "  (on %s)", tw_printable(name).text);
    else if (machine != 0)
        fprintf(out, "  (machine %" PRIu32 ")", machine);
    fputc('\n', out);
}

static void print_slice(const struct tw_slice_row *row, FILE *out) {
    const struct tw_durations *durations = &row->durations;
    const uint64_t times_ns[] = {row->total_ns, row->self_ns,
                                 tw_durations_percentile(durations, 50),
                                 tw_durations_percentile(durations, 99), durations->max_ns};
    fprintf(out, "%10" PRIu64, row->count);
    for (size_t i = 0; i < TW_COUNT(times_ns); i++)
        fprintf(out, " %9s", durations->count > 0 ? tw_format_duration(times_ns[i]).text : "-");
    fprintf(out, "  %s", tw_name_or(row->name, "(no name)").text);
    if (row->n_unfinished > 0)
        fprintf(out, "  (%" PRIu64 " unfinished)", row->n_unfinished);
    if (row->n_late_ends > 0)
        fprintf(out, "  (%" PRIu64 " ended late)", row->n_late_ends);
    fputc('\n', out);
}

static void print_slices(const struct tw_report *report, size_t max_rows, FILE *out) {
    if (report->n_slices == 0)
        return;
    fprintf(out, "\n%10s %9s %9s %9s %9s %9s  %s\n", "COUNT", "TOTAL", "SELF", "P50", "P99", "MAX",
            "SLICE");
    for (size_t i = 0; i < TW_MIN(report->n_slices, max_rows); i++)
        print_slice(&report->slices[i], out);
    tw_print_rest(report->n_slices, max_rows, out);
}

static void print_processes(const struct tw_report *report, size_t max_rows, FILE *out) {
    if (report->n_processes == 0)
        return;
    fprintf(out, "\n%10s %9s %9s %9s  %s\n", "EVENTS", "SELF", "THREADS", "PID", "PROCESS");
    for (size_t i = 0; i < TW_MIN(report->n_processes, max_rows); i++) {
        const struct tw_process_row *row = &report->processes[i];
        fprintf(out, "%10" PRIu64 " %9s %9zu %9" PRId32 "  %s", row->n_events,
                tw_format_duration(row->self_ns).text, row->n_threads, row->process->pid,
                tw_name_or(tw_name_text(row->process->name), "(no name)").text);
        tw_end_row(&report->trace.model, row->process->machine, out);
    }
    tw_print_rest(report->n_processes, max_rows, out);
}

static void print_cpu_processes(const struct tw_report *report, size_t max_rows, FILE *out) {
    const struct tw_schedule *schedule = &report->schedule;
    fprintf(out, "\n%10s %9s %9s %9s %9s  %s\n", "CPU TIME", "WAITED", "RUNS", "THREADS", "PID",
            "PROCESS");
    for (size_t i = 0; i < TW_MIN(schedule->n_processes, max_rows); i++) {
        const struct tw_cpu_process_row *row = &schedule->processes[i];
        const char *otherwise = row->leader->tid ? "(no name)" : "(threads of unknown processes)";
        fprintf(out, "%10s %9s %9" PRIu64 " %9zu %9" PRId32 "  %s",
                tw_format_duration(row->cpu_ns).text, tw_format_duration(row->wait_ns).text,
                row->n_runs, row->n_threads, row->leader->tid,
                tw_name_or(tw_name_text(row->name), otherwise).text);
        tw_end_row(&report->trace.model, row->leader->machine, out);
    }
    tw_print_rest(schedule->n_processes, max_rows, out);
}

static void end_row_with_thread(const struct tw_report *report, const struct tw_cpu_task *task,
                                FILE *out) {
    fprintf(out, " %9" PRId32 " %9" PRId32 "  %s", task->leader->tid, task->tid,
            tw_name_or(tw_name_text(task->name), "(no name)").text);
    tw_end_row(&report->trace.model, task->machine, out);
}

static void print_cpu_threads(const struct tw_report *report, size_t max_rows, FILE *out) {
    const struct tw_schedule *schedule = &report->schedule;
    fprintf(out, "\n%10s %9s %9s %9s %9s  %s\n", "CPU TIME", "WAITED", "RUNS", "PID", "TID",
            "THREAD");
    for (size_t i = 0; i < TW_MIN(schedule->n_threads, max_rows); i++) {
        const struct tw_cpu_task *task = schedule->threads[i].task;
        fprintf(out, "%10s %9s %9" PRIu64, tw_format_duration(task->cpu_ns).text,
                tw_format_duration(task->wait_ns).text, task->n_runs);
        end_row_with_thread(report, task, out);
    }
    tw_print_rest(schedule->n_threads, max_rows, out);
}

static void print_waits(const struct tw_report *report, size_t max_rows, FILE *out) {
    const struct tw_schedule *schedule = &report->schedule;
    if (schedule->n_waits > 0)
        fprintf(out, "\nLongest waits for a CPU:\n%10s %9s %9s %9s %9s  %s\n", "WAITED", "AT",
                "WAS", "PID", "TID", "THREAD");
    const size_t n_shown = TW_MIN(schedule->n_waits, max_rows == SIZE_MAX ? max_rows : USUAL_WAITS);
    for (size_t i = 0; i < n_shown; i++) {
        const struct tw_wait *wait = &schedule->waits[i];
        fprintf(out, "%10s %9s %9s", tw_format_duration(wait->duration_ns).text,
                tw_format_duration(wait->begin_ns - report->trace.kernel.first_ns).text,
                wait->was_preempted ? "preempted" : "woken");
        end_row_with_thread(report, wait->task, out);
    }
    if (!schedule->has_wakings)
        fputs("Waits after a sleep are not in the trace; record sched/sched_waking too.\n", out);
}

static void print_schedule(const struct tw_report *report, size_t max_rows, FILE *out) {
    if (report->schedule.n_threads > 0) {
        print_cpu_processes(report, max_rows, out);
        print_cpu_threads(report, max_rows, out);
        print_waits(report, max_rows, out);
    } else if (report->trace.kernel.n_events > 0 && !report->filter) {
        fputs("\nFor CPU time, record sched/sched_switch, or use --system.\n", out);
    }
}

static void print_kernel_totals(const struct tw_report *report, FILE *out) {
    const struct tw_kernel_totals *totals = &report->trace.kernel;
    const struct tw_schedule *schedule = &report->schedule;
    fprintf(out, "%" PRIu64 " kernel event%s over %s", totals->n_events,
            tw_plural(totals->n_events, "s"),
            tw_format_duration(totals->last_ns - totals->first_ns).text);
    if (report->n_markers > 0)
        fprintf(out, ", with %" PRIu64 " marker%s", report->n_markers,
                tw_plural(report->n_markers, "s"));
    if (schedule->busy_ns > 0)
        fprintf(out, "; %s of work on %zu CPU%s", tw_format_duration(schedule->busy_ns).text,
                schedule->n_cpus, tw_plural(schedule->n_cpus, "s"));
    fputc('\n', out);
}

static void print_machines(const struct tw_trace_model *model, size_t max_rows, FILE *out) {
    const size_t count = tw_id_map_count(&model->machines);
    if (count < 2)
        return;
    fprintf(out, "\n%10s  %s\n", "ID", "MACHINE, AND HOW ITS TIMES LINE UP");
    size_t n_shown = 0;
    TW_ID_MAP_FOREACH(const struct tw_trace_machine, machine, &model->machines)
        if (n_shown++ < max_rows)
            fprintf(out, "%10" PRIu32 "  %s: %s\n", machine->id,
                    tw_name_or(tw_name_text(machine->name), "(no name)").text,
                    tw_alignment_describe(&machine->alignment).text);
    tw_print_rest(count, max_rows, out);
}

/* A run of losses with the same remedy states it once. */
static void print_losses(const struct tw_report *report, size_t max_rows, FILE *out) {
    const struct tw_losses *losses = &report->losses;
    fputs(losses->count > 0 ? "\nLosses:\n" : "\nNo losses were recorded.\n", out);
    const size_t n_shown = TW_MIN(losses->count, max_rows);
    for (size_t i = 0; i < n_shown; i++) {
        const struct tw_loss *loss = &losses->items[i];
        const struct tw_loss_text remedy = tw_loss_remedy(loss);
        fprintf(out, "  %s", tw_loss_describe(loss).text);
        tw_end_row(&report->trace.model, loss->machine, out);
        if (i + 1 == n_shown || strcmp(remedy.text, tw_loss_remedy(loss + 1).text) != 0)
            fprintf(out, "    %s\n", remedy.text);
    }
    tw_print_rest(losses->count, max_rows, out);
}

static void print_notes(const struct tw_report *report, FILE *out) {
    if (report->n_unmatched_ends > 0)
        fprintf(out, "Left out: %" PRIu64 " end%s with no begin in the trace.\n",
                report->n_unmatched_ends, tw_plural(report->n_unmatched_ends, "s"));
    for (size_t i = 0; i < report->n_notices; i++) {
        TW_AUTO_BYTES struct tw_bytes notice = {0};
        tw_text_append_printable(&notice, report->notices[i].text);
        fprintf(out, "Notice: %.*s", TW_SPAN_FORMAT(tw_bytes_span(&notice)));
        tw_end_row(&report->trace.model, report->notices[i].machine, out);
    }
}

void tw_report_print(const struct tw_report *report, size_t max_rows, FILE *out) {
    /* These two are counted without regard to a filter. */
    const bool has_kernel_events = !report->filter && report->trace.kernel.n_events > 0;
    const uint64_t n_switches = report->filter ? 0 : report->trace.samples.n_switches;
    const bool has_rows = report->n_slices + report->schedule.n_threads > 0;
    if (report->n_events == 0 && !has_kernel_events && report->n_samples == 0 && n_switches == 0 &&
        !has_rows)
        fputs(report->filter ? "Nothing passes all the filters.\n"
                             : "The trace holds no track events.\n",
              out);
    else if (report->filter)
        fputs("Filtered; only the losses are those of the whole trace.\n", out);
    if (report->n_processes > 0)
        fprintf(out, "%" PRIu64 " event%s from %zu process%s over %s\n", report->n_events,
                tw_plural(report->n_events, "s"), report->n_processes,
                tw_plural(report->n_processes, "es"), tw_format_duration(report->duration_ns).text);
    if (has_kernel_events)
        print_kernel_totals(report, out);
    if (report->n_samples > 0)
        fprintf(out, "%" PRIu64 " sample%s\n", report->n_samples,
                tw_plural(report->n_samples, "s"));
    if (n_switches > 0)
        fprintf(out, "%" PRIu64 " switch%s on to or off a CPU\n", n_switches,
                tw_plural(n_switches, "es"));
    print_slices(report, max_rows, out);
    print_processes(report, max_rows, out);
    print_schedule(report, max_rows, out);
    tw_report_print_profiles(report, max_rows, out);
    print_machines(&report->trace.model, max_rows, out);
    print_losses(report, max_rows, out);
    print_notes(report, out);
}
