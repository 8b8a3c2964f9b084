#include "consumer/report/compare/compare.h"

#include <ctype.h>
#include <errno.h>

#define SMALLEST_CHANGE 0.05 /* of the earlier figure */
#define STANDARD_ERRORS 3.0  /* by which samples must differ; there are many functions to try */

static struct tw_change *obtain_change(struct tw_comparison *comparison, struct tw_changes *changes,
                                       struct tw_span name, struct tw_span module) {
    const struct tw_trace_name *known = tw_model_name(&comparison->names, name);
    const struct tw_trace_name *scope = tw_model_name(&comparison->names, module);
    if (!known || !scope)
        return NULL;
    struct tw_change *change = tw_id_map_obtain(
        &changes->rows, (struct tw_id){scope->index, known->index}, sizeof *change);
    if (change) {
        change->name = name;
        change->module = module;
    }
    return change;
}

static double magnitude(double value) {
    return value < 0 ? -value : value;
}

static bool differ(double before, double after) {
    return magnitude(after - before) > SMALLEST_CHANGE * before;
}

static int compare_changes(const void *left, const void *right) {
    const struct tw_change *a = left, *b = right;
    if (a->verdict != b->verdict)
        return a->verdict < b->verdict ? -1 : 1;
    return (magnitude(a->cost) < magnitude(b->cost)) - (magnitude(a->cost) > magnitude(b->cost));
}

static void rank(struct tw_changes *changes, void (*judge)(struct tw_change *)) {
    TW_ID_MAP_FOREACH(struct tw_change, change, &changes->rows) {
        change->cost = (double)change->self[TW_AFTER] - (double)change->self[TW_BEFORE];
        judge(change);
    }
    HASH_SRT(hh, changes->rows.entries, compare_changes);
}

/* By the time of each slice, so that the lengths of the two recordings do not matter. */
static void judge_slices(struct tw_change *change) {
    const double n_before = (double)change->count[TW_BEFORE];
    const double n_after = (double)change->count[TW_AFTER];
    const double before = tw_change_each(change, TW_BEFORE);
    const double after = tw_change_each(change, TW_AFTER);
    if (n_before == 0 || n_after == 0) {
        change->verdict = n_before == 0 ? TW_VERDICT_NEW : TW_VERDICT_GONE;
    } else if (differ(before, after)) {
        change->verdict = after > before ? TW_VERDICT_SLOWER : TW_VERDICT_FASTER;
        change->cost = (after - before) * n_after;
    } else if (differ(n_before, n_after)) {
        change->verdict = n_after > n_before ? TW_VERDICT_MORE_OFTEN : TW_VERDICT_LESS_OFTEN;
    } else {
        change->verdict = TW_VERDICT_SAME;
    }
}

static int compare_slices(struct tw_comparison *comparison) {
    for (enum tw_side side = TW_BEFORE; side < TW_N_SIDES; side++) {
        for (size_t i = 0; i < comparison->sides[side]->n_slices; i++) {
            const struct tw_slice_row *row = &comparison->sides[side]->slices[i];
            if (row->durations.count == 0)
                continue;
            struct tw_change *change =
                obtain_change(comparison, &comparison->slices, row->name, tw_span_of_text(""));
            if (!change)
                return -ENOMEM;
            change->self[side] = row->self_ns;
            change->total[side] = row->total_ns;
            change->count[side] = row->durations.count;
        }
    }
    rank(&comparison->slices, judge_slices);
    return 0;
}

/* The number of a function's samples is taken to vary as a Poisson count does. */
static void judge_samples(struct tw_change *change) {
    double variance = 0;
    for (enum tw_side side = TW_BEFORE; side < TW_N_SIDES; side++)
        variance += (double)change->self[side] * tw_change_each(change, side);
    const bool is_chance =
        change->cost * change->cost <= STANDARD_ERRORS * STANDARD_ERRORS * variance;
    if (is_chance || !differ((double)change->self[TW_BEFORE], (double)change->self[TW_AFTER]))
        change->verdict = TW_VERDICT_SAME;
    else
        change->verdict = change->cost > 0 ? TW_VERDICT_SLOWER : TW_VERDICT_FASTER;
}

/* Modules go by their file names, since two builds seldom stand in one folder. */
static int compare_functions(struct tw_comparison *comparison, struct tw_profile_changes *pair) {
    for (enum tw_side side = TW_BEFORE; side < TW_N_SIDES; side++) {
        TW_ID_MAP_FOREACH(const struct tw_profile_row, row, &pair->sides[side]->functions.rows) {
            struct tw_change *change =
                obtain_change(comparison, &pair->functions, tw_profile_function_name(row),
                              tw_profile_module_name(row->module));
            if (!change)
                return -ENOMEM;
            change->self[side] += row->self.value;
            change->total[side] += row->total.value;
            change->count[side] += row->self.n_samples;
        }
    }
    rank(&pair->functions, judge_samples);
    return 0;
}

static bool are_equal(const struct tw_trace_trigger *a, const struct tw_trace_trigger *b) {
    return a->weighs_time == b->weighs_time && tw_span_equal(a->name->text, b->name->text);
}

static struct tw_span without_rate(const struct tw_trace_trigger *trigger) {
    const struct tw_span text = trigger->name->text;
    for (size_t i = 0; i + 1 < text.size; i++)
        if (text.data[i] == ':' && isdigit(text.data[i + 1]))
            return tw_span_of(text.data, i);
    return text;
}

/* Such as "timer:99hz" and "timer:1000hz", whose weights mean the same. */
static bool differ_in_rate(const struct tw_trace_trigger *a, const struct tw_trace_trigger *b) {
    return a->weighs_time && b->weighs_time && tw_span_equal(without_rate(a), without_rate(b));
}

/* Moves each later profile that is still alone to the first lone earlier one that matches. */
static void pair_up(struct tw_profile_changes *pairs, size_t n_before, size_t count,
                    bool (*match)(const struct tw_trace_trigger *,
                                  const struct tw_trace_trigger *)) {
    for (size_t i = n_before; i < count; i++) {
        const struct tw_profile **later = &pairs[i].sides[TW_AFTER];
        for (size_t j = 0; j < n_before && *later; j++) {
            if (!pairs[j].sides[TW_AFTER] &&
                match(pairs[j].sides[TW_BEFORE]->trigger, (*later)->trigger)) {
                pairs[j].sides[TW_AFTER] = *later;
                *later = NULL;
            }
        }
    }
}

static int compare_profiles(struct tw_comparison *comparison) {
    const size_t n_before = tw_id_map_count(&comparison->sides[TW_BEFORE]->profiles);
    const size_t count = n_before + tw_id_map_count(&comparison->sides[TW_AFTER]->profiles);
    struct tw_profile_changes *pairs = comparison->profiles = calloc(count + 1, sizeof *pairs);
    if (!pairs)
        return -ENOMEM;
    size_t n_placed = 0;
    for (enum tw_side side = TW_BEFORE; side < TW_N_SIDES; side++) {
        TW_REPORT_FOREACH_PROFILE(profile, comparison->sides[side]) {
            pairs[n_placed++].sides[side] = profile;
        }
    }
    pair_up(pairs, n_before, count, are_equal);
    pair_up(pairs, n_before, count, differ_in_rate);
    for (size_t i = 0; i < count; i++) {
        if (!pairs[i].sides[TW_BEFORE] && !pairs[i].sides[TW_AFTER])
            continue;
        struct tw_profile_changes *pair = &pairs[comparison->n_profiles++];
        *pair = pairs[i];
        if (pair->sides[TW_BEFORE] && pair->sides[TW_AFTER] &&
            compare_functions(comparison, pair) < 0)
            return -ENOMEM;
    }
    return 0;
}

int tw_comparison_make(struct tw_comparison *comparison) {
    const int rc = compare_slices(comparison);
    return rc < 0 ? rc : compare_profiles(comparison);
}

void tw_comparison_deinit(struct tw_comparison *comparison) {
    for (size_t i = 0; i < comparison->n_profiles; i++)
        tw_id_map_deinit(&comparison->profiles[i].functions.rows);
    free(comparison->profiles);
    tw_id_map_deinit(&comparison->slices.rows);
    tw_model_deinit(&comparison->names);
}

const char *tw_verdict_key(enum tw_verdict verdict) {
    static const char *const keys[] = {"slower", "new",        "more_often", "faster",
                                       "gone",   "less_often", "same"};
    return keys[verdict];
}
