#include "common/sampling/filter.h"

#include <fnmatch.h>

static void add(struct tw_filters *filters, size_t index, const struct tw_task_filter *filter) {
    const uint32_t bit = 1u << index;
    filters->items[index] = filter;
    filters->all |= bit;
    if (filter->cmdlines.count == 0)
        *(filter->pids.count + filter->tids.count > 0 ? &filters->by_id : &filters->open) |= bit;
    if (filter->cmdlines.count + filter->excluded_cmdlines.count > 0)
        filters->by_program |= bit;
}

struct tw_filters tw_filters_of(const struct tw_sample_plan *plan) {
    struct tw_filters filters = {0};
    for (size_t i = 0; i < plan->n_triggers; i++)
        add(&filters, i, &plan->triggers[i].action.filter);
    if (plan->records_switches)
        add(&filters, TW_SWITCHES_FILTER, &plan->filter);
    return filters;
}

struct tw_verdict tw_filters_judge_pid(const struct tw_filters *filters, int32_t pid) {
    struct tw_verdict verdict = {0};
    for (size_t i = 0; i < TW_N_FILTERS; i++) {
        if (!filters->items[i])
            continue;
        verdict.chosen |= (uint32_t)tw_id_list_has(filters->items[i]->pids, pid) << i;
        verdict.excluded |= (uint32_t)tw_id_list_has(filters->items[i]->excluded_pids, pid) << i;
    }
    return verdict;
}

uint32_t tw_filters_judge_tid(const struct tw_filters *filters, int32_t tid) {
    uint32_t chosen = 0;
    for (size_t i = 0; i < TW_N_FILTERS; i++)
        if (filters->items[i] && tw_id_list_has(filters->items[i]->tids, tid))
            chosen |= 1u << i;
    return chosen;
}

static bool matches(struct tw_text_list globs, const char *path) {
    for (size_t i = 0; i < globs.count; i++)
        if (fnmatch(globs.texts[i], strchr(globs.texts[i], '/') ? path : basename(path), 0) == 0)
            return true;
    return false;
}

void tw_filters_judge_program(const struct tw_filters *filters, const char *name,
                              struct tw_verdict *verdict) {
    for (size_t i = 0; i < TW_N_FILTERS; i++) {
        if (!filters->items[i])
            continue;
        verdict->chosen |= (uint32_t)matches(filters->items[i]->cmdlines, name) << i;
        verdict->excluded |= (uint32_t)matches(filters->items[i]->excluded_cmdlines, name) << i;
    }
}
