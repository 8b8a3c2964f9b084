/* tracewire merge: several traces as one timeline. */
#include "consumer/merge/merge.h"

#include <inttypes.h>

#include "common/text/units.h"
#include "consumer/cli/analysis/input.h"
#include "consumer/cli/commands.h"
#include "consumer/cli/support/message.h"
#include "consumer/cli/support/output.h"
#include "consumer/cli/support/progress.h"

enum {
    FLAG_OUTPUT = 'o',
    FLAG_NO_MARKERS = TW_FLAG_LONG_ONLY,
    MAX_LISTED = 25,
};

static const struct tw_usage usage = {
    .name = "merge",
    .synopsis = "TRACE... -o FILE",
    .about =
        "Joins traces into one timeline, on which each is a machine of its own and flows cross\n"
        "between them. Files from `tracewire fleet pull` are aligned by the round trips that\n"
        "they carry, and others by their wall clocks. A TRACE of - is standard input.",
    .flags = (const struct tw_flag[]){{FLAG_OUTPUT, "out", "FILE",
                                       "Where the result goes; - is standard output"},
                                      {FLAG_NO_MARKERS, "no-flow-markers", NULL,
                                       "Add no markers for the flows that cross machines"},
                                      {0}},
    .examples = "  tracewire merge client.pftrace server.pftrace -o both.pftrace\n"
                "  tracewire merge hosts/*.pftrace -o - | tracewire report -\n",
};

struct request {
    const char **paths;
    size_t n_paths;
    const char *output_path;
    bool omits_markers;
};

static void parse(struct request *request, int argc, char **argv) {
    struct tw_arguments arguments = tw_arguments_of(&usage, argc, argv);
    for (int key; (key = tw_arguments_next(&arguments)) != TW_ARGUMENT_END;) {
        if (key == FLAG_OUTPUT)
            request->output_path = arguments.value;
        else if (key == FLAG_NO_MARKERS)
            request->omits_markers = true;
        else
            request->paths[request->n_paths++] = arguments.value;
    }
    if (request->n_paths == 0)
        tw_usage_fail(&usage, "name the traces to merge");
    if (!request->output_path)
        tw_usage_fail(&usage, "say where the result goes, with -o FILE");
    tw_output_check_path(&usage, request->output_path);
}

static void close_stream(FILE **slot) {
    if (*slot)
        fclose(*slot);
}

static int add(struct tw_merge *merge, const char *path, bool omits_markers,
               const struct tw_output *output) {
    const struct tw_input input = tw_input_open(path);
    TW_AUTO_CLOSE int fd = input.fd;
    if (fd < 0)
        return TW_EXIT_FAILURE;
    /* As when `*.pftrace` matches an earlier run's result, whose events would be there twice. */
    if (tw_output_is_file(output, fd))
        return tw_fail("%s is both an input and the output; leave it out, or give -o another name",
                       output->name.text);
    TW_AUTO_PROGRESS struct tw_progress_watch *progress =
        tw_progress_watch(fd, "Merging", input.name);
    struct tw_trace_flaws flaws = {0};
    struct tw_error error;
    const struct tw_merge_input part = {
        .fd = fd, .label = input.name, .omits_markers = omits_markers};
    if (tw_merge_add(merge, &part, &flaws, &error) < 0) {
        if (output->write_code < 0)
            tw_output_explain(output, output->write_code, &error);
        return tw_fail("%s", error.text);
    }
    tw_input_warn_of_flaws(&input, &flaws);
    return TW_EXIT_SUCCESS;
}

static void summarize(const struct tw_merge *merge, const struct tw_output *output) {
    size_t count, n_unmeasured = 0;
    uint64_t n_markers = 0;
    const struct tw_merged_machine *machines = tw_merge_borrow_machines(merge, &count);
    tw_say("Merged %zu machine%s into %s (%s):", count, count == 1 ? "" : "s", output->name.text,
           tw_format_size(output->size).text);
    for (size_t i = 0; i < count; i++) {
        n_markers += machines[i].n_flow_markers;
        n_unmeasured += !tw_alignment_has_bound(&machines[i].alignment);
        if (i < MAX_LISTED)
            tw_say("  %s: %s", tw_printable(tw_span_of_text(machines[i].name)).text,
                   tw_alignment_describe(&machines[i].alignment).text);
    }
    if (count > MAX_LISTED)
        tw_say("  and %zu more; `tracewire report --all` lists them", count - MAX_LISTED);
    if (n_markers > 0)
        tw_say("%" PRIu64 " steps of flows are marked on the tracks \"Flows between machines\".",
               n_markers);
    if (count > 1 && n_unmeasured > 0)
        tw_say("Without round trips, hosts line up only as well as their clocks were set; "
               "`tracewire fleet record` measures them.");
}

int tw_command_merge(int argc, char **argv) {
    TW_AUTO_FREE const char **paths = (const char **)calloc((size_t)argc, sizeof *paths);
    if (!paths)
        return tw_fail("out of memory");
    struct request request = {.paths = paths};
    parse(&request, argc, argv);

    struct tw_error error;
    TW_AUTO(tw_output_deinit) struct tw_output output = {.fd = -1};
    if (tw_output_open(&output, request.output_path, &error) < 0)
        return tw_fail("%s", error.text);
    TW_AUTO(close_stream)
    FILE *stream = tw_output_open_stream(&output);
    TW_AUTO_MERGE struct tw_merge *merge = stream ? tw_merge_new(stream) : NULL;
    if (!merge)
        return tw_fail("out of memory");
    setvbuf(stream, NULL, _IONBF, 0);
    for (size_t i = 0; i < request.n_paths; i++)
        if (add(merge, paths[i], request.omits_markers, &output) != TW_EXIT_SUCCESS)
            return TW_EXIT_FAILURE;
    if (tw_merge_finish(merge, &error) < 0 || tw_output_commit(&output, &error) < 0)
        return tw_fail("%s", error.text);
    summarize(merge, &output);
    return TW_EXIT_SUCCESS;
}
