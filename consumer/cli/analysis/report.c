/* tracewire report: where the time went in a trace. */
#include <inttypes.h>

#include "common/base/text.h"
#include "consumer/cli/analysis/input.h"
#include "consumer/cli/commands.h"
#include "consumer/cli/support/message.h"
#include "consumer/cli/support/usage.h"
#include "consumer/report/report.h"

enum {
    FLAG_ALL = 'a',
    FLAG_JSON = TW_FLAG_LONG_ONLY,
    DEFAULT_ROWS = 25,
};

static const struct tw_usage usage = {
    .name = "report",
    .synopsis = "TRACE [--all] [--json]",
    .about = "Shows where the time went, by slice name and by process, and what was lost. Kernel\n"
             "events add CPU time by process and thread, and the longest waits for a CPU.\n"
             "A TRACE of - is standard input.",
    .flags = (const struct tw_flag[]){{FLAG_ALL, "all", NULL, "Show every row, not the first 25"},
                                      {FLAG_JSON, "json", NULL, "Print JSON, with every row"},
                                      {0}},
    .examples = "  tracewire report app.pftrace\n"
                "  tracewire report app.pftrace --json | jq .lost_events\n",
};

struct request {
    const char *path;
    size_t max_rows;
    bool wants_json;
};

static struct request parse(int argc, char **argv) {
    struct request request = {.max_rows = DEFAULT_ROWS};
    struct tw_arguments arguments = tw_arguments_of(&usage, argc, argv);
    for (int key; (key = tw_arguments_next(&arguments)) != TW_ARGUMENT_END;) {
        if (key == FLAG_ALL)
            request.max_rows = SIZE_MAX;
        else if (key == FLAG_JSON)
            request.wants_json = true;
        else if (!request.path)
            request.path = arguments.value;
        else
            tw_usage_fail_operand(&arguments);
    }
    if (!request.path)
        tw_usage_fail(&usage, "name the trace to read");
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

int tw_command_report(int argc, char **argv) {
    const struct request request = parse(argc, argv);
    const struct tw_input input = tw_input_open(request.path);
    TW_AUTO_CLOSE int fd = input.fd;
    if (fd < 0)
        return TW_EXIT_FAILURE;

    TW_AUTO_REPORT struct tw_report report = {0};
    struct tw_error error;
    if (tw_report_read(&report, fd, input.name, &error) < 0)
        return tw_fail("%s", error.text);
    tw_input_warn_of_flaws(&input, &report.trace.flaws);
    warn_of_disorder(&report, tw_printable(tw_span_of_text(input.name)).text);
    if (!request.wants_json)
        tw_report_print(&report, request.max_rows, stdout);
    else if (tw_report_print_json(&report, stdout) < 0)
        return tw_fail("out of memory for the JSON");
    return TW_EXIT_SUCCESS;
}
