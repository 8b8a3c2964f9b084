/* A plan's filters, judged together: a set of them is a mask, with a bit for each trigger and one
 * for the recording of switches. */
#pragma once

#include "common/sampling/plan.h"

enum {
    TW_SWITCHES_FILTER = TW_MAX_SAMPLE_TRIGGERS,
    TW_N_FILTERS,
};

struct tw_filters {
    const struct tw_task_filter *items[TW_N_FILTERS]; /* NULL where there is none */
    uint32_t all;
    uint32_t open;       /* those that choose whoever they do not exclude */
    uint32_t by_id;      /* those that choose by pid and tid alone */
    uint32_t by_program; /* those that choose or exclude by command line */
};

/* The filters that choose a process, and those that exclude it, on one ground. */
struct tw_verdict {
    uint32_t chosen, excluded;
};

struct tw_filters tw_filters_of(const struct tw_sample_plan *plan);

struct tw_verdict tw_filters_judge_pid(const struct tw_filters *filters, int32_t pid);

uint32_t tw_filters_judge_tid(const struct tw_filters *filters, int32_t tid);

/* Adds to the verdict. A program has several names: its path, its first argument and its task's. */
void tw_filters_judge_program(const struct tw_filters *filters, const char *name,
                              struct tw_verdict *verdict);
