/* tracewire report: where the time went in a trace. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>

#include "common/base/text.h"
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

static void warn_of_flaws(const struct tw_report *report, const char *shown) {
    const struct tw_trace_flaws *flaws = &report->trace.flaws;
    if (flaws->is_truncated)
        tw_warn("%s is cut short; it was read up to its last whole packet", shown);
    if (flaws->is_garbled)
        tw_warn("%s is damaged at byte %" PRIu64 "; nothing after that was read", shown,
                flaws->good_bytes);
    if (flaws->n_damaged_packets > 0)
        tw_warn("%s has damaged packets; skipped: %" PRIu64, shown, flaws->n_damaged_packets);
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
    const bool is_piped = strcmp(request.path, "-") == 0;
    const char *name = is_piped ? "standard input" : request.path;
    const struct tw_printable shown = tw_printable(tw_span_of_text(name));
    TW_AUTO_CLOSE int file = is_piped ? -1 : open(request.path, O_RDONLY | O_CLOEXEC);
    if (!is_piped && file < 0)
        return tw_fail("cannot open %s: %s; give the path of a trace that you may read", shown.text,
                       strerror(errno));

    TW_AUTO_REPORT struct tw_report report = {0};
    struct tw_error error;
    if (tw_report_read(&report, is_piped ? STDIN_FILENO : file, name, &error) < 0)
        return tw_fail("%s", error.text);
    warn_of_flaws(&report, shown.text);
    if (!request.wants_json)
        tw_report_print(&report, request.max_rows, stdout);
    else if (tw_report_print_json(&report, stdout) < 0)
        return tw_fail("out of memory for the JSON");
    return TW_EXIT_SUCCESS;
}
