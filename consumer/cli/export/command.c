/* tracewire export: a trace in another tool's format. */
#include <inttypes.h>
#include <libgen.h>
#include <sys/stat.h>

#include "common/system/path.h"
#include "common/text/units.h"
#include "consumer/cli/commands.h"
#include "consumer/cli/export/request.h"
#include "consumer/cli/support/message.h"
#include "consumer/cli/support/output.h"
#include "consumer/cli/support/progress.h"
#include "consumer/export/export.h"
#include "consumer/report/losses/trace_losses.h"
#include "consumer/trace/scratch/scratch.h"

struct job {
    const struct tw_export_request *request;
    struct tw_input input;
    const struct tw_trace_filter *filter;
    struct tw_trace trace;
    struct tw_output output;
    FILE *stream; /* into the output */
    struct tw_error error;
    char contents[160]; /* for the last line */
};

static void job_deinit(struct job *job) {
    if (job->stream)
        fclose(job->stream);
    tw_output_deinit(&job->output);
    tw_trace_deinit(&job->trace);
    tw_close_slot(&job->input.fd);
}

/* SQLite would apply the old database's journal to the new one. */
static int refuse_live_database(struct job *job) {
    static const char *const endings[] = {"-wal", "-journal"};
    for (size_t i = 0; i < TW_COUNT(endings); i++) {
        struct stat journal;
        if (stat(tw_path_of("%s%s", job->output.target, endings[i]).text, &journal) == 0 &&
            journal.st_size > 0)
            return tw_error_set(&job->error, -EBUSY,
                                "%s has a %s file, so a program is changing it or ended while it "
                                "did; close that program, or choose another path with -o",
                                job->output.name.text, endings[i]);
    }
    return 0;
}

static int open_output(struct job *job) {
    const int rc = tw_output_open(&job->output, job->request->output_path, &job->error);
    if (rc < 0)
        return rc;
    if (tw_output_is_file(&job->output, job->input.fd))
        return tw_error_set(&job->error, -EINVAL, "%s is the trace itself; give -o another name",
                            job->output.name.text);
    job->stream = tw_output_open_stream(&job->output);
    return job->stream ? 0 : tw_error_no_memory(&job->error);
}

static int open_format(struct job *job, struct tw_format **format) {
    if (job->request->format == TW_EXPORT_JSON) {
        *format = tw_json_format_new(job->stream);
        return *format ? 0 : tw_error_no_memory(&job->error);
    }
    if (job->output.is_direct)
        return tw_sqlite_format_new(format, job->stream, tw_scratch_folder(), &job->error);
    struct tw_path path = tw_path_of("%s", job->output.target);
    const int rc = refuse_live_database(job);
    return rc < 0 ? rc : tw_sqlite_format_new(format, job->stream, dirname(path.text), &job->error);
}

static int read_trace(struct job *job, struct tw_trace_visitor visitor) {
    TW_AUTO_PROGRESS struct tw_progress_watch *watch =
        isatty(job->output.fd) ? NULL
                               : tw_progress_watch(job->input.fd, "Exporting", job->input.name);
    const int rc =
        tw_trace_read(&job->trace, job->input.fd, job->input.name, &visitor, &job->error);
    tw_progress_stop(&watch);
    if (rc < 0)
        return rc;
    TW_AUTO_LOSSES struct tw_losses losses = {0};
    if (tw_trace_gather_losses(&job->trace, &losses, NULL, NULL) < 0)
        return tw_error_no_memory(&job->error);
    tw_input_warn_of_flaws(&job->input, &job->trace.flaws);
    if (losses.count > 0)
        tw_warn("%s has losses, so the export is incomplete; `tracewire report` explains them",
                tw_printable(tw_span_of_text(job->input.name)).text);
    if (job->trace.samples.n_raw_packets > 0)
        tw_warn(TW_RAW_SAMPLES_NOTICE);
    return 0;
}

static void sum_up(struct job *job, struct tw_export_totals totals) {
    if (totals.n_out_of_order > 0)
        tw_warn("%" PRIu64 " events were too far out of order to sort, so slices on their tracks "
                "may be paired wrongly",
                totals.n_out_of_order);
    if (totals.n_turns > 0 && job->request->format == TW_EXPORT_JSON)
        tw_say("The JSON leaves out scheduling; --format sqlite has it.");
    snprintf(job->contents, sizeof job->contents,
             "; slices: %" PRIu64 ", counter values: %" PRIu64 ", samples: %" PRIu64,
             totals.n_slices, totals.n_counter_values, totals.n_samples);
}

static int export_events(struct job *job) {
    TW_AUTO_FORMAT struct tw_format *format = NULL;
    int rc = open_format(job, &format);
    if (rc < 0)
        return rc;
    TW_AUTO_EXPORT struct tw_export *export = tw_export_new(&job->trace.model, format, job->filter);
    if (!export)
        return tw_error_no_memory(&job->error);
    rc = read_trace(job, tw_export_visitor(export));
    if (rc == 0 && tw_export_finish(export) < 0)
        rc = tw_error_no_memory(&job->error);
    if (format->error.code < 0)
        job->error = format->error;
    if (rc == 0)
        sum_up(job, tw_export_totals(export));
    return rc;
}

static int export_stacks(struct job *job) {
    struct tw_flame_options options = job->request->flame;
    options.filter = job->filter;
    TW_AUTO_FLAME struct tw_flame *flame = tw_flame_new(&job->trace.model, options);
    if (!flame)
        return tw_error_no_memory(&job->error);
    int rc = read_trace(job, tw_flame_visitor(flame));
    if (rc == 0)
        rc = tw_flame_finish(flame, &job->error);
    if (rc < 0)
        return rc;
    if (tw_flame_omissions(flame))
        tw_say("%s", tw_flame_omissions(flame));
    const char *slash = strrchr(job->input.name, '/');
    rc = job->request->format == TW_EXPORT_FOLDED
             ? tw_flame_write_folded(flame, job->stream)
             : tw_flame_write_svg(flame, slash ? slash + 1 : job->input.name, job->stream);
    return rc < 0 ? tw_error_no_memory(&job->error) : 0;
}

static int write_output(struct job *job) {
    const int rc = tw_export_is_of_stacks(job->request) ? export_stacks(job) : export_events(job);
    fflush(job->stream);
    if (job->output.write_code < 0)
        return tw_output_explain(&job->output, job->output.write_code, &job->error);
    return rc < 0 ? rc : tw_output_commit(&job->output, &job->error);
}

int tw_command_export(int argc, char **argv) {
    const struct tw_export_request request = tw_export_request_parse(argc, argv);
    TW_AUTO_FILTER struct tw_trace_filter storage = {0};
    TW_AUTO(job_deinit)
    struct job job = {&request, tw_input_open(request.path), .output = {.fd = -1}};
    if (job.input.fd < 0)
        return TW_EXIT_FAILURE;
    if (open_output(&job) < 0)
        return tw_fail("%s", job.error.text);
    if (!tw_filter_flags_resolve(&request.filters, &job.input, &storage, &job.filter))
        return TW_EXIT_FAILURE;
    if (write_output(&job) < 0)
        return tw_fail("%s", job.error.text);
    if (!job.output.is_direct)
        tw_say("Wrote %s (%s%s).", job.output.name.text, tw_format_size(job.output.size).text,
               job.contents);
    return TW_EXIT_SUCCESS;
}
