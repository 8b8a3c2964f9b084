#include "consumer/cli/export/request.h"

#include <strings.h>

#include "consumer/cli/support/output.h"

enum {
    FLAG_FORMAT = 'f',
    FLAG_OUTPUT = 'o',
    FLAG_STACKS = TW_FLAG_LONG_ONLY,
    FLAG_TRIGGER,
    FLAG_THREADS,
};

static const struct tw_usage usage = {
    .name = "export",
    .synopsis = "TRACE --format json|folded|svg|sqlite -o FILE",
    .about = "Converts a trace for other tools: to Chrome's JSON, folded stacks, a flame graph in\n"
             "one SVG file, or a SQLite database. Without --format, the ending of FILE decides.\n"
             "A TRACE of - is standard input.",
    .flags =
        (const struct tw_flag[]){
            {FLAG_FORMAT, "format", "FORMAT", "json, folded, svg or sqlite"},
            {FLAG_OUTPUT, "out", "FILE", "Where the result goes; - is standard output"},
            TW_FILTER_FLAGS,
            {FLAG_STACKS, "stacks", "SOURCE", "folded, svg: samples (if there are any) or slices"},
            {FLAG_TRIGGER, "trigger", "NAME", "folded, svg: the samples of this trigger"},
            {FLAG_THREADS, "threads", NULL, "folded, svg: keep threads apart"},
            {0}},
    .examples = "  tracewire export app.pftrace --format json -o app.json\n"
                "  tracewire export profile.pftrace --format svg -o flame.svg\n"
                "  tracewire export app.pftrace --format sqlite -o app.db --from 1s --to 2s\n"
                "  tracewire export profile.pftrace --format folded -o - | grep malloc\n",
};

static const char *const formats[] = {[TW_EXPORT_JSON] = "json",
                                      [TW_EXPORT_FOLDED] = "folded",
                                      [TW_EXPORT_SVG] = "svg",
                                      [TW_EXPORT_SQLITE] = "sqlite"};

static enum tw_export_format format_by_ending(const char *path) {
    const char *dot = strrchr(path, '.');
    const char *ending = dot ? dot + 1 : "";
    if (strcasecmp(ending, "db") == 0 || strcasecmp(ending, "sqlite3") == 0)
        return TW_EXPORT_SQLITE;
    for (size_t i = 0; i < TW_COUNT(formats); i++)
        if (strcasecmp(ending, formats[i]) == 0)
            return (enum tw_export_format)i;
    tw_usage_fail(&usage, "say what to make, with --format json, folded, svg or sqlite");
}

static enum tw_flame_source source_of(const struct tw_arguments *arguments) {
    static const char *const sources[] = {"samples", "slices"};
    return tw_arguments_choice(arguments, "--stacks", sources, TW_COUNT(sources)) == 0
               ? TW_FLAME_SAMPLES
               : TW_FLAME_SLICES;
}

static void complete(struct tw_export_request *request, bool has_format) {
    if (!request->path)
        tw_usage_fail(&usage, "name the trace to export");
    if (!request->output_path || !request->output_path[0])
        tw_usage_fail(&usage, "say where the result goes, with -o FILE or -o -");
    if (!has_format)
        request->format = format_by_ending(request->output_path);
    const struct tw_flame_options *flame = &request->flame;
    if (!tw_export_is_of_stacks(request) &&
        (flame->source != TW_FLAME_ANY || flame->trigger || flame->splits_threads))
        tw_usage_fail(&usage, "--stacks, --trigger and --threads are for folded and svg, not %s",
                      formats[request->format]);
    if (flame->source == TW_FLAME_SLICES && flame->trigger)
        tw_usage_fail(&usage, "--trigger chooses among samples; leave it or --stacks slices out");
    if (request->format == TW_EXPORT_SQLITE && tw_output_is_stdout(request->output_path) &&
        isatty(STDOUT_FILENO))
        tw_usage_fail(&usage,
                      "a database is binary and standard output is a terminal; redirect it");
}

struct tw_export_request tw_export_request_parse(int argc, char **argv) {
    struct tw_export_request request = {0};
    bool has_format = false;
    struct tw_arguments arguments = tw_arguments_of(&usage, argc, argv);
    for (int key; (key = tw_arguments_next(&arguments)) != TW_ARGUMENT_END;) {
        if (tw_filter_flags_take(&request.filters, &arguments, key))
            continue;
        has_format |= key == FLAG_FORMAT;
        if (key == FLAG_FORMAT)
            request.format = (enum tw_export_format)tw_arguments_choice(&arguments, "--format",
                                                                        formats, TW_COUNT(formats));
        else if (key == FLAG_OUTPUT)
            request.output_path = arguments.value;
        else if (key == FLAG_STACKS)
            request.flame.source = source_of(&arguments);
        else if (key == FLAG_TRIGGER)
            request.flame.trigger = arguments.value;
        else if (key == FLAG_THREADS)
            request.flame.splits_threads = true;
        else if (!request.path)
            request.path = arguments.value;
        else
            tw_usage_fail_operand(&arguments);
    }
    complete(&request, has_format);
    return request;
}
