#include "consumer/cli/analysis/filters.h"

#include <fcntl.h>

#include "common/text/text.h"
#include "common/text/units.h"
#include "consumer/cli/support/message.h"
#include "consumer/cli/support/progress.h"
#include "consumer/trace/scratch/scratch.h"

static void take_patterns(struct tw_filter_patterns *patterns, const struct tw_arguments *arguments,
                          const char *flag) {
    /* The value is a part of argv, which is ours to change. */
    char *word = arguments->argv[arguments->index - 1];
    for (char *rest = word + (arguments->value - word); rest;) {
        const char *pattern = strsep(&rest, ",");
        pattern += strspn(pattern, " ");
        if (!pattern[0])
            tw_usage_fail(arguments->usage, "%s has an empty name; write it as a,b", flag);
        if (patterns->count == TW_MAX_FILTER_PATTERNS)
            tw_usage_fail(arguments->usage, "%s takes at most %d names; use a glob such as 'net*'",
                          flag, TW_MAX_FILTER_PATTERNS);
        patterns->texts[patterns->count++] = pattern;
    }
}

static uint64_t take_time(const struct tw_arguments *arguments, const char *flag) {
    uint64_t ns = 0;
    struct tw_error error;
    if (strcmp(arguments->value, "0") != 0 &&
        tw_parse_duration_ns(arguments->value, &ns, &error) < 0)
        tw_usage_fail(arguments->usage, "%s: %s", flag, error.text);
    return ns;
}

bool tw_filter_flags_take(struct tw_filter_flags *flags, const struct tw_arguments *arguments,
                          int key) {
    if (key == TW_FLAG_PROCESS)
        take_patterns(&flags->processes, arguments, "--process");
    else if (key == TW_FLAG_CATEGORY)
        take_patterns(&flags->categories, arguments, "--category");
    else if (key == TW_FLAG_FROM)
        flags->from_ns = take_time(arguments, "--from");
    else if (key == TW_FLAG_TO)
        flags->to_ns = take_time(arguments, "--to");
    else
        return false;
    if ((key == TW_FLAG_TO || flags->to_ns > 0) && flags->to_ns <= flags->from_ns)
        tw_usage_fail(arguments->usage,
                      "--to must be later than --from; both count from the trace's first event");
    return true;
}

static int replace_with_copy(const struct tw_input *input, struct tw_error *error) {
    struct tw_progress_watch *progress = tw_progress_watch(input->fd, "Copying", input->name);
    TW_AUTO_CLOSE int copy = tw_scratch_copy(input->fd, input->name, error);
    tw_progress_stop(&progress);
    if (copy < 0)
        return copy;
    if (dup3(copy, input->fd, O_CLOEXEC) < 0)
        return tw_error_set(error, -errno, "cannot use a temporary file: %s", strerror(errno));
    return 0;
}

static int scan(const struct tw_selection *selection, const struct tw_input *input,
                struct tw_trace_filter *filter, struct tw_error *error) {
    int rc = lseek(input->fd, 0, SEEK_CUR) < 0 ? replace_with_copy(input, error) : 0;
    if (rc < 0)
        return rc;
    const off_t start = lseek(input->fd, 0, SEEK_CUR);
    TW_AUTO_PROGRESS struct tw_progress_watch *progress =
        tw_progress_watch(input->fd, "Scanning", input->name);
    rc = tw_selection_resolve(selection, input->fd, input->name, filter, error);
    if (rc == 0 && lseek(input->fd, start, SEEK_SET) < 0)
        return tw_error_set(error, -errno, "cannot read %s again: %s",
                            tw_printable(tw_span_of_text(input->name)).text, strerror(errno));
    return rc;
}

bool tw_filter_flags_resolve(const struct tw_filter_flags *flags, const struct tw_input *input,
                             struct tw_trace_filter *storage,
                             const struct tw_trace_filter **filter) {
    const struct tw_selection selection = {
        .processes = {flags->processes.texts, flags->processes.count},
        .categories = {flags->categories.texts, flags->categories.count},
        .from_ns = flags->from_ns,
        .to_ns = flags->to_ns,
        .series = flags->series};
    *filter = tw_selection_is_all(&selection) ? NULL : storage;
    struct tw_error error;
    if (!*filter || scan(&selection, input, storage, &error) == 0)
        return true;
    tw_fail("%s", error.text);
    return false;
}
