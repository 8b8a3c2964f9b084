/* The report for people. Names stand last on their lines, so no width of theirs moves a column. */
#include <inttypes.h>

#include "common/base/text.h"
#include "common/base/units.h"
#include "consumer/report/report.h"

static const char *plural(uint64_t count, const char *ending) {
    return count == 1 ? "" : ending;
}

static struct tw_printable name_or(struct tw_span name, const char *otherwise) {
    return tw_printable(name.size > 0 ? name : tw_span_of_text(otherwise));
}

static void print_rest(size_t n_rows, size_t max_rows, FILE *out) {
    if (n_rows > max_rows)
        fprintf(out, "%10s and %zu more; --all shows them\n", "...", n_rows - max_rows);
}

static void print_slice(const struct tw_slice_row *row, FILE *out) {
    const struct tw_durations *durations = &row->durations;
    const uint64_t times_ns[] = {row->total_ns, row->self_ns,
                                 tw_durations_percentile(durations, 50),
                                 tw_durations_percentile(durations, 99), durations->max_ns};
    fprintf(out, "%10" PRIu64, row->count);
    for (size_t i = 0; i < TW_COUNT(times_ns); i++)
        fprintf(out, " %9s", durations->count > 0 ? tw_format_duration(times_ns[i]).text : "-");
    fprintf(out, "  %s", name_or(row->name, "(no name)").text);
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
    print_rest(report->n_slices, max_rows, out);
}

static void print_processes(const struct tw_report *report, size_t max_rows, FILE *out) {
    if (report->n_processes == 0)
        return;
    fprintf(out, "\n%10s %9s %9s %9s  %s\n", "EVENTS", "SELF", "THREADS", "PID", "PROCESS");
    for (size_t i = 0; i < TW_MIN(report->n_processes, max_rows); i++) {
        const struct tw_process_row *row = &report->processes[i];
        fprintf(out, "%10" PRIu64 " %9s %9zu %9" PRId32 "  %s", row->n_events,
                tw_format_duration(row->self_ns).text, row->n_threads, row->process->pid,
                name_or(tw_name_text(row->process->name), "(no name)").text);
        if (row->process->machine != 0)
            fprintf(out, "  (machine %" PRIu32 ")", row->process->machine);
        fputc('\n', out);
    }
    print_rest(report->n_processes, max_rows, out);
}

/* A run of losses with the same remedy states it once. */
static void print_losses(const struct tw_losses *losses, size_t max_rows, FILE *out) {
    fputs(losses->count > 0 ? "\nLosses:\n" : "\nNo losses were recorded.\n", out);
    const size_t n_shown = TW_MIN(losses->count, max_rows);
    for (size_t i = 0; i < n_shown; i++) {
        const struct tw_loss *loss = &losses->items[i];
        const struct tw_loss_text remedy = tw_loss_remedy(loss);
        fprintf(out, "  %s\n", tw_loss_describe(loss).text);
        if (i + 1 == n_shown || strcmp(remedy.text, tw_loss_remedy(loss + 1).text) != 0)
            fprintf(out, "    %s\n", remedy.text);
    }
    print_rest(losses->count, max_rows, out);
}

static void print_notes(const struct tw_report *report, FILE *out) {
    if (report->n_unmatched_ends > 0)
        fprintf(out, "Left out: %" PRIu64 " end%s with no begin in the trace.\n",
                report->n_unmatched_ends, plural(report->n_unmatched_ends, "s"));
    for (size_t i = 0; i < report->n_notices; i++) {
        TW_AUTO_BYTES struct tw_bytes notice = {0};
        tw_text_append_printable(&notice, report->notices[i]);
        fprintf(out, "Notice: %.*s\n", TW_SPAN_FORMAT(tw_bytes_span(&notice)));
    }
}

void tw_report_print(const struct tw_report *report, size_t max_rows, FILE *out) {
    if (report->n_events == 0)
        fputs("The trace holds no track events.\n", out);
    else
        fprintf(out, "%" PRIu64 " event%s from %zu process%s over %s\n", report->n_events,
                plural(report->n_events, "s"), report->n_processes,
                plural(report->n_processes, "es"), tw_format_duration(report->duration_ns).text);
    print_slices(report, max_rows, out);
    print_processes(report, max_rows, out);
    print_losses(&report->losses, max_rows, out);
    print_notes(report, out);
}
