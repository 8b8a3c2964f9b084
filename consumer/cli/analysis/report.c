/* tracewire report: where the time went in a trace. */
#include <inttypes.h>

#include "common/text/text.h"
#include "consumer/cli/analysis/filters.h"
#include "consumer/cli/commands.h"
#include "consumer/cli/support/message.h"
#include "consumer/cli/support/progress.h"
#include "consumer/report/compare/compare.h"

enum {
    FLAG_ALL = 'a',
    FLAG_JSON = TW_FLAG_LONG_ONLY,
    FLAG_COMPARE,
    DEFAULT_ROWS = 25,
};

static const struct tw_usage usage = {
    .name = "report",
    .synopsis = "(TRACE | --compare A B) [OPTIONS]",
    .about = "Shows where the time went, by slice name and by process, and what was lost. Kernel\n"
             "events add CPU time by process and thread, and the longest waits for a CPU. Samples\n"
             "add a profile. A TRACE of - is standard input.",
    .flags = (const struct tw_flag[]){{FLAG_ALL, "all", NULL, "Show every row, not the first 25"},
                                      {FLAG_JSON, "json", NULL, "Print JSON, with every row"},
                                      {FLAG_COMPARE, "compare", NULL,
                                       "Show which slices and functions got slower from A to B"},
                                      TW_FILTER_FLAGS,
                                      {0}},
    .examples =
        "  tracewire report app.pftrace\n"
        "  tracewire report app.pftrace --process 'shop-*' --category db --from 1s --to 2.5s\n"
        "  tracewire report --compare before.pftrace after.pftrace\n"
        "  tracewire report app.pftrace --json | jq .lost_events\n",
};

struct request {
    const char *paths[TW_N_SIDES];
    size_t n_paths;
    struct tw_filter_flags filters;
    size_t max_rows;
    bool wants_json;
    bool compares;
};

static void check_paths(const struct request *request) {
    if (request->compares && request->n_paths < TW_N_SIDES)
        tw_usage_fail(&usage, "--compare takes two traces, the earlier one first");
    if (request->n_paths == 0)
        tw_usage_fail(&usage, "name the trace to read");
    if (!request->compares && request->n_paths > 1)
        tw_usage_fail(&usage, "name one trace, or add --compare to see what changed between two");
    if (request->compares && strcmp(request->paths[TW_BEFORE], "-") == 0 &&
        strcmp(request->paths[TW_AFTER], "-") == 0)
        tw_usage_fail(&usage, "only one of the two traces can be standard input");
}

static struct request parse(int argc, char **argv) {
    struct request request = {.max_rows = DEFAULT_ROWS};
    struct tw_arguments arguments = tw_arguments_of(&usage, argc, argv);
    for (int key; (key = tw_arguments_next(&arguments)) != TW_ARGUMENT_END;) {
        if (tw_filter_flags_take(&request.filters, &arguments, key))
            continue;
        if (key == FLAG_ALL)
            request.max_rows = SIZE_MAX;
        else if (key == FLAG_JSON)
            request.wants_json = true;
        else if (key == FLAG_COMPARE)
            request.compares = true;
        else if (request.n_paths < TW_N_SIDES)
            request.paths[request.n_paths++] = arguments.value;
        else
            tw_usage_fail_operand(&arguments);
    }
    check_paths(&request);
    return request;
}

static void warn_of_disorder(const struct tw_report *report, const char *shown) {
    if (report->n_out_of_order > 0)
        tw_warn("%s has events too far out of order to sort (%" PRIu64
                "), so slices on their tracks may be paired wrongly",
                shown, report->n_out_of_order);
    if (report->trace.kernel.n_out_of_order > 0)
        tw_warn("%s has kernel events too far out of order to sort (%" PRIu64
                "), so waits for a CPU may be wrong",
                shown, report->trace.kernel.n_out_of_order);
}

struct side {
    struct tw_trace_filter filter;
    struct tw_report report;
    const char *name;
};

static void side_deinit(struct side *side) {
    tw_report_deinit(&side->report);
    tw_filter_deinit(&side->filter);
}

static int read_side(struct side *side, const char *path, const struct tw_filter_flags *filters) {
    struct tw_report *report = &side->report;
    const struct tw_input input = tw_input_open(path);
    TW_AUTO_CLOSE int fd = input.fd;
    if (fd < 0 || !tw_filter_flags_resolve(filters, &input, &side->filter, &report->filter))
        return TW_EXIT_FAILURE;
    side->name = input.name;
    TW_AUTO_PROGRESS struct tw_progress_watch *progress =
        tw_progress_watch(fd, "Reading", input.name);
    struct tw_error error;
    if (tw_report_read(report, fd, input.name, &error) < 0)
        return tw_fail("%s", error.text);
    tw_input_warn_of_flaws(&input, &report->trace.flaws);
    warn_of_disorder(report, tw_printable(tw_span_of_text(input.name)).text);
    return TW_EXIT_SUCCESS;
}

static int compare(const struct request *request, const struct side *before) {
    TW_AUTO(side_deinit) struct side after = {0};
    if (read_side(&after, request->paths[TW_AFTER], &request->filters) != TW_EXIT_SUCCESS)
        return TW_EXIT_FAILURE;
    TW_AUTO_COMPARISON struct tw_comparison comparison = {
        .sides = {&before->report, &after.report}};
    if (tw_comparison_make(&comparison) < 0)
        return tw_fail("out of memory for the comparison");
    const struct tw_comparison_style style = {
        {before->name, after.name}, request->max_rows, tw_can_show_color()};
    if (!request->wants_json)
        tw_comparison_print(&comparison, &style, stdout);
    else if (tw_comparison_print_json(&comparison, stdout) < 0)
        return tw_fail("out of memory for the JSON");
    return TW_EXIT_SUCCESS;
}

int tw_command_report(int argc, char **argv) {
    struct request request = parse(argc, argv);
    struct tw_selection_series series = {.is_at_last_trace = !request.compares};
    request.filters.series = &series;
    TW_AUTO(side_deinit) struct side first = {0};
    if (read_side(&first, request.paths[0], &request.filters) != TW_EXIT_SUCCESS)
        return TW_EXIT_FAILURE;
    series.is_at_last_trace = true;
    if (request.compares)
        return compare(&request, &first);
    if (!request.wants_json)
        tw_report_print(&first.report, request.max_rows, stdout);
    else if (tw_report_print_json(&first.report, stdout) < 0)
        return tw_fail("out of memory for the JSON");
    return TW_EXIT_SUCCESS;
}
