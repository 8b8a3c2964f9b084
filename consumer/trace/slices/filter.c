#include "consumer/trace/slices/filter.h"

#include <fnmatch.h>

void tw_filter_deinit(struct tw_trace_filter *filter) {
    tw_id_map_deinit(&filter->pids);
    tw_id_map_deinit(&filter->tids);
}

bool tw_category_matches(const char *pattern, const struct tw_trace_name *category) {
    if (!category)
        return false;
    char list[TW_MAX_CATEGORY_BYTES + 1];
    const size_t size = TW_MIN(category->text.size, sizeof list - 1);
    *(char *)mempcpy(list, category->text.data, size) = 0;
    for (char *rest = list; rest;)
        if (fnmatch(pattern, strsep(&rest, ","), 0) == 0)
            return true;
    return false;
}

bool tw_filter_keeps_category(const struct tw_trace_filter *filter,
                              const struct tw_trace_name *category) {
    if (!filter || filter->categories.count == 0)
        return true;
    for (size_t i = 0; i < filter->categories.count; i++)
        if (tw_category_matches(filter->categories.texts[i], category))
            return true;
    return false;
}

bool tw_filter_keeps_process(const struct tw_trace_filter *filter,
                             const struct tw_trace_process *process) {
    return !filter || !filter->has_processes ||
           tw_id_map_find(&filter->pids, (struct tw_id){process->machine, (uint32_t)process->pid});
}

bool tw_filter_keeps_task(const struct tw_trace_filter *filter, uint32_t machine, int32_t tid) {
    return !filter || !filter->has_processes ||
           tw_id_map_find(&filter->tids, (struct tw_id){machine, (uint32_t)tid});
}

bool tw_filter_clip(const struct tw_trace_filter *filter, uint64_t *begin_ns, uint64_t *end_ns) {
    if (!filter)
        return true;
    const bool had_length = *begin_ns < *end_ns;
    *begin_ns = TW_MAX(*begin_ns, filter->from_ns);
    *end_ns = TW_MIN(*end_ns, filter->to_ns);
    return had_length ? *begin_ns < *end_ns : *begin_ns == *end_ns;
}

bool tw_filter_keeps_event(const struct tw_trace_filter *filter,
                           const struct tw_trace_event *event) {
    return tw_filter_keeps_time(filter, event->time_ns) &&
           tw_filter_keeps_process(filter, event->process) &&
           tw_filter_keeps_category(filter, event->category);
}

bool tw_filter_keeps_sample(const struct tw_trace_filter *filter,
                            const struct tw_trace_sample *sample) {
    return tw_filter_keeps_time(filter, sample->time_ns) &&
           tw_filter_keeps_process(filter, sample->thread->process) &&
           tw_filter_keeps_category(filter, NULL);
}
