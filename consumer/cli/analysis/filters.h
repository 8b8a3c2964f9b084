/* The flags that choose a part of a trace, for every command that has them:
 *
 *     .flags = (const struct tw_flag[]){..., TW_FILTER_FLAGS, {0}}
 *     if (tw_filter_flags_take(&request.filters, &arguments, key))
 *         continue;
 *     ...
 *     struct tw_input input = tw_input_open(path);
 *     TW_AUTO_CLOSE int fd = input.fd;
 *     TW_AUTO_FILTER struct tw_trace_filter storage = {0};
 *     const struct tw_trace_filter *filter;
 *     if (fd < 0 || !tw_filter_flags_resolve(&request.filters, &input, &storage, &filter))
 *         return TW_EXIT_FAILURE; */
#pragma once

#include "consumer/cli/analysis/input.h"
#include "consumer/cli/support/usage.h"
#include "consumer/report/selection.h"

enum {
    TW_FLAG_PROCESS = TW_FLAG_LONG_ONLY + TW_MAX_FLAGS,
    TW_FLAG_CATEGORY,
    TW_FLAG_FROM,
    TW_FLAG_TO,
};

/* clang-format off */
#define TW_FILTER_FLAGS                                                                            \
    {TW_FLAG_PROCESS, "process", "NAME|PID", "Only these processes; globs, with commas between"},  \
    {TW_FLAG_CATEGORY, "category", "NAME", "Only track events of these categories; likewise"},     \
    {TW_FLAG_FROM, "from", "TIME", "Start this long after the first event, such as 1.5s"},         \
    {TW_FLAG_TO, "to", "TIME", "End this long after the first event"}
/* clang-format on */

struct tw_filter_patterns {
    const char *texts[TW_MAX_FILTER_PATTERNS];
    size_t count;
};

/* Start from all zeros. */
struct tw_filter_flags {
    struct tw_filter_patterns processes, categories;
    uint64_t from_ns, to_ns;
    struct tw_selection_series *series; /* set by a command that filters several traces */
};

/* False if `key` is not one of these flags. Cuts the argument at its commas. */
bool tw_filter_flags_take(struct tw_filter_flags *flags, const struct tw_arguments *arguments,
                          int key);

/* Sets `*filter` to NULL if no flag was given. Otherwise it reads the input once, fills the zeroed
 * `storage` and points `*filter` at it. The input is left ready to read, under the same descriptor:
 * a pipe is replaced by a temporary file. On a failure it has said why. */
bool tw_filter_flags_resolve(const struct tw_filter_flags *flags, const struct tw_input *input,
                             struct tw_trace_filter *storage,
                             const struct tw_trace_filter **filter);
