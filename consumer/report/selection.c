#include "consumer/report/selection.h"

#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#include "common/text/text.h"
#include "common/text/units.h"
#include "consumer/report/totals/schedule.h"
#include "consumer/trace/reader.h"

enum {
    MAX_LIST_BYTES = 200,
    MAX_LISTED_BYTES = 40, /* of one name */
};

struct listed_name {
    struct tw_id_entry entry;
    const struct tw_trace_name *name;
};

struct survey {
    struct tw_trace trace;
    struct tw_schedule schedule;                /* knows the processes of the kernel's threads */
    struct tw_id_map categories, process_names; /* of struct listed_name */
    uint64_t first_ns, last_ns;
    struct tw_printable shown;
};

static void survey_deinit(struct survey *survey) {
    tw_id_map_deinit(&survey->categories);
    tw_id_map_deinit(&survey->process_names);
    tw_schedule_deinit(&survey->schedule);
    tw_trace_deinit(&survey->trace);
}

static int list_name(struct tw_id_map *names, const struct tw_trace_name *name) {
    if (!name)
        return 0;
    struct listed_name *listed =
        tw_id_map_obtain(names, (struct tw_id){0, name->index}, sizeof *listed);
    if (!listed)
        return -ENOMEM;
    listed->name = name;
    return 0;
}

static void note_time(struct survey *survey, uint64_t time_ns) {
    survey->first_ns = TW_MIN(survey->first_ns, time_ns);
    survey->last_ns = TW_MAX(survey->last_ns, time_ns);
}

static int note_event(void *context, const struct tw_trace_event *event) {
    struct survey *survey = context;
    note_time(survey, event->time_ns);
    note_time(survey, event->time_ns + event->duration_ns);
    return list_name(&survey->categories, event->category);
}

static int note_sample(void *survey, const struct tw_trace_sample *sample) {
    note_time(survey, sample->time_ns);
    return 0;
}

static int note_kernel_event(void *context, const struct tw_kernel_event *event) {
    struct survey *survey = context;
    return tw_kernel_event_is_marker(event) ? 0 : tw_schedule_add(&survey->schedule, event);
}

static int fail_unmatched(const struct survey *survey, const char *kind, const char *pattern,
                          const struct tw_id_map *names, struct tw_error *error) {
    char list[MAX_LIST_BYTES + 2 * sizeof(struct tw_printable)] = "none with a name";
    char *end = list;
    TW_ID_MAP_FOREACH(const struct listed_name, listed, names) {
        if (end - list > MAX_LIST_BYTES) {
            stpcpy(end, " and more");
            break;
        }
        const struct tw_span text = listed->name->text;
        const struct tw_span start =
            tw_span_of(text.data, TW_MIN(text.size, (size_t)MAX_LISTED_BYTES));
        end += snprintf(end, sizeof list - (size_t)(end - list), "%s'%s%s'", end > list ? ", " : "",
                        tw_printable(start).text, start.size < text.size ? "..." : "");
    }
    return tw_error_set(error, -ENOENT, "no %s in %s matches '%s'; it has %s", kind,
                        survey->shown.text, tw_printable(tw_span_of_text(pattern)).text, list);
}

/* Some processes have their whole command line for a name. */
static bool process_matches(const char *pattern, int32_t pid, const struct tw_trace_name *name) {
    char text[PATH_MAX];
    snprintf(text, sizeof text, "%" PRId32, pid);
    if (strcmp(pattern, text) == 0)
        return true;
    if (!name)
        return false;
    snprintf(text, sizeof text, "%.*s", TW_SPAN_FORMAT(name->text));
    if (strcmp(pattern, text) == 0 || fnmatch(pattern, text, 0) == 0)
        return true;
    text[strcspn(text, " ")] = 0;
    return fnmatch(pattern, basename(text), 0) == 0;
}

static bool add_id(struct tw_id_map *ids, uint32_t machine, int32_t id) {
    return tw_id_map_obtain(ids, (struct tw_id){machine, (uint32_t)id}, sizeof(struct tw_id_entry));
}

/* Returns 1 if the process matches, 0 if not, or -ENOMEM. */
static int offer(struct survey *survey, const char *pattern, const struct tw_trace_process *process,
                 struct tw_trace_filter *filter) {
    if (!process_matches(pattern, process->pid, process->name))
        return list_name(&survey->process_names, process->name);
    return add_id(&filter->pids, process->machine, process->pid) ? 1 : -ENOMEM;
}

static struct tw_trace_process process_of(const struct tw_cpu_task *task) {
    return (struct tw_trace_process){
        .machine = task->machine, .pid = task->leader->tid, .name = tw_task_process_name(task)};
}

/* Returns as offer() does. */
static int choose_processes(struct survey *survey, const char *pattern,
                            struct tw_trace_filter *filter) {
    int found = 0; /* stays negative after a failure */
    TW_ID_MAP_FOREACH(const struct tw_trace_process, process, &survey->trace.model.processes)
        found |= offer(survey, pattern, process, filter);
    for (const struct tw_cpu_task *task = survey->schedule.first_task; task; task = task->next) {
        const struct tw_trace_process process = process_of(task);
        found |= offer(survey, pattern, &process, filter);
    }
    return found < 0 ? -ENOMEM : found;
}

static bool choose_threads(const struct survey *survey, struct tw_trace_filter *filter) {
    TW_ID_MAP_FOREACH(const struct tw_trace_thread, thread, &survey->trace.model.threads)
        if (tw_filter_keeps_process(filter, thread->process) &&
            !add_id(&filter->tids, thread->process->machine, thread->tid))
            return false;
    for (const struct tw_cpu_task *task = survey->schedule.first_task; task; task = task->next) {
        const struct tw_trace_process process = process_of(task);
        if (tw_filter_keeps_process(filter, &process) &&
            !add_id(&filter->tids, task->machine, task->tid))
            return false;
    }
    return true;
}

static bool has_category(const struct survey *survey, const char *pattern) {
    TW_ID_MAP_FOREACH(const struct listed_name, listed, &survey->categories)
        if (tw_category_matches(pattern, listed->name))
            return true;
    return false;
}

static int match_patterns(struct survey *survey, const struct tw_selection *selection,
                          struct tw_trace_filter *filter, struct tw_error *error) {
    struct tw_selection_series alone = {.is_at_last_trace = true};
    struct tw_selection_series *series = selection->series ? selection->series : &alone;
    for (size_t i = 0; i < selection->processes.count; i++) {
        const char *pattern = selection->processes.texts[i];
        const int found = choose_processes(survey, pattern, filter);
        if (found < 0)
            return tw_error_no_memory(error);
        series->matched_processes |= (uint64_t)found << i;
        if (series->is_at_last_trace && !(series->matched_processes >> i & 1))
            return fail_unmatched(survey, "process", pattern, &survey->process_names, error);
    }
    for (size_t i = 0; i < selection->categories.count; i++) {
        const char *pattern = selection->categories.texts[i];
        series->matched_categories |= (uint64_t)has_category(survey, pattern) << i;
        if (series->is_at_last_trace && !(series->matched_categories >> i & 1))
            return fail_unmatched(survey, "category", pattern, &survey->categories, error);
    }
    return 0;
}

static int choose_range(struct survey *survey, const struct tw_selection *selection,
                        struct tw_trace_filter *filter, struct tw_error *error) {
    if (survey->trace.kernel.n_events > 0) {
        note_time(survey, survey->trace.kernel.first_ns);
        note_time(survey, survey->trace.kernel.last_ns);
    }
    const uint64_t first_ns = TW_MIN(survey->first_ns, survey->last_ns);
    const uint64_t length_ns = survey->last_ns - first_ns;
    if (selection->from_ns > length_ns)
        return tw_error_set(error, -ENOENT,
                            "%s ends %s after its first event; give --from an earlier time",
                            survey->shown.text, tw_format_duration(length_ns).text);
    filter->from_ns = first_ns + selection->from_ns;
    const bool ends_early = selection->to_ns > 0 && selection->to_ns < length_ns;
    filter->to_ns = ends_early ? first_ns + selection->to_ns : UINT64_MAX;
    return 0;
}

int tw_selection_resolve(const struct tw_selection *selection, int fd, const char *name,
                         struct tw_trace_filter *filter, struct tw_error *error) {
    TW_AUTO(survey_deinit)
    struct survey survey = {.first_ns = UINT64_MAX, .shown = tw_printable(tw_span_of_text(name))};
    const struct tw_trace_visitor visitor = {.context = &survey,
                                             .on_event = note_event,
                                             .on_kernel_event = note_kernel_event,
                                             .on_sample = note_sample};
    int rc = tw_trace_read(&survey.trace, fd, name, &visitor, error);
    if (rc == 0 && tw_schedule_finish(&survey.schedule) < 0)
        rc = tw_error_no_memory(error);

    filter->categories = selection->categories;
    filter->has_processes = selection->processes.count > 0;
    if (rc == 0)
        rc = match_patterns(&survey, selection, filter, error);
    if (rc == 0 && filter->has_processes && !choose_threads(&survey, filter))
        rc = tw_error_no_memory(error);
    return rc < 0 ? rc : choose_range(&survey, selection, filter, error);
}
