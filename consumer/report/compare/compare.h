/* What changed from one report to another: slices by name, and samples by function. A comparison
 * borrows from both reports. */
#pragma once

#include "consumer/report/report.h"

enum tw_side {
    TW_BEFORE,
    TW_AFTER,
    TW_N_SIDES
};

/* In the order in which they are shown. */
enum tw_verdict {
    TW_VERDICT_SLOWER,
    TW_VERDICT_NEW,
    TW_VERDICT_MORE_OFTEN,
    TW_VERDICT_FASTER,
    TW_VERDICT_GONE,
    TW_VERDICT_LESS_OFTEN,
    TW_VERDICT_SAME,
};

struct tw_change {
    struct tw_id_entry entry;
    struct tw_span name;
    struct tw_span module; /* of a function */
    uint64_t self[TW_N_SIDES], total[TW_N_SIDES];
    uint64_t count[TW_N_SIDES]; /* the finished slices or the samples that `self` comes from */
    enum tw_verdict verdict;
    double cost; /* the self time or weight that the verdict accounts for; negative if saved */
};

/* Of struct tw_change, by verdict and then with the largest cost or saving first. */
struct tw_changes {
    struct tw_id_map rows;
};

struct tw_profile_changes {
    const struct tw_profile *sides[TW_N_SIDES]; /* one is NULL if it lacks the trigger */
    struct tw_changes functions;                /* which leaves this empty */
};

struct tw_comparison {
    const struct tw_report *sides[TW_N_SIDES];
    struct tw_changes slices;
    struct tw_profile_changes *profiles;
    size_t n_profiles;
    struct tw_trace_model names; /* gives equal texts of the two sides one index */
};

#define TW_AUTO_COMPARISON TW_AUTO(tw_comparison_deinit)

/* Set `sides` in a zeroed comparison, which must not move afterwards. Returns 0 or -ENOMEM. */
int tw_comparison_make(struct tw_comparison *comparison);

void tw_comparison_deinit(struct tw_comparison *comparison);

/* The mean self time of a side's slices; 0 if it has none. */
static inline double tw_change_each(const struct tw_change *change, enum tw_side side) {
    return change->count[side] ? (double)change->self[side] / (double)change->count[side] : 0;
}

/* A word for scripts, such as "more_often". These never change. */
const char *tw_verdict_key(enum tw_verdict verdict);

struct tw_comparison_style {
    const char *labels[TW_N_SIDES];
    size_t max_rows; /* for each verdict */
    bool has_color;
};

void tw_comparison_print(const struct tw_comparison *comparison,
                         const struct tw_comparison_style *style, FILE *out);

/* Returns 0 or -ENOMEM. */
int tw_comparison_print_json(const struct tw_comparison *comparison, FILE *out);
