#include "consumer/report/totals/durations.h"

#include <errno.h>

#include "consumer/trace/model/table.h"

/* Each doubling is cut into 128 buckets, so a bucket's middle is within 1/256 of all it holds. */
enum {
    STEP_BITS = 7,
    N_STEPS = 1 << STEP_BITS,
    N_BUCKETS = (64 - STEP_BITS + 1) * N_STEPS,
};

static size_t bucket_of(uint64_t ns) {
    const unsigned shift = (unsigned)(63 - STEP_BITS - __builtin_clzll(ns | N_STEPS));
    return (size_t)shift * N_STEPS + (size_t)(ns >> shift);
}

static uint64_t middle_of(size_t bucket) {
    const size_t shift = bucket < N_STEPS ? 0 : bucket / N_STEPS - 1;
    return ((uint64_t)(bucket - shift * N_STEPS) << shift) + (UINT64_C(1) << shift) / 2;
}

void tw_durations_deinit(struct tw_durations *durations) {
    free(durations->values);
}

static int turn_into_histogram(struct tw_durations *durations) {
    uint64_t *buckets = calloc(N_BUCKETS, sizeof *buckets);
    if (!buckets)
        return -ENOMEM;
    for (size_t i = 0; i < durations->count; i++)
        buckets[bucket_of(durations->values[i])]++;
    free(durations->values);
    durations->values = buckets;
    durations->capacity = N_BUCKETS;
    return 0;
}

int tw_durations_add(struct tw_durations *durations, uint64_t ns) {
    if (durations->count < TW_EXACT_DURATIONS) {
        if (!TW_ARRAY_REACH(durations->values, durations->capacity, (size_t)durations->count))
            return -ENOMEM;
        durations->values[durations->count] = ns;
    } else {
        if (durations->count == TW_EXACT_DURATIONS && turn_into_histogram(durations) < 0)
            return -ENOMEM;
        durations->values[bucket_of(ns)]++;
    }
    durations->min_ns = durations->count++ ? TW_MIN(durations->min_ns, ns) : ns;
    durations->max_ns = TW_MAX(durations->max_ns, ns);
    return 0;
}

static int compare_values(const void *left, const void *right) {
    const uint64_t a = *(const uint64_t *)left;
    const uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

void tw_durations_sort(struct tw_durations *durations) {
    if (durations->count > 0 && tw_durations_are_exact(durations))
        qsort(durations->values, (size_t)durations->count, sizeof(uint64_t), compare_values);
}

uint64_t tw_durations_percentile(const struct tw_durations *durations, unsigned percent) {
    const uint64_t rank = (durations->count * percent + 99) / 100;
    if (rank == 0)
        return 0;
    if (tw_durations_are_exact(durations))
        return durations->values[rank - 1];
    size_t bucket = 0;
    for (uint64_t n_seen = durations->values[0]; n_seen < rank;)
        n_seen += durations->values[++bucket];
    const uint64_t estimate = TW_MAX(middle_of(bucket), durations->min_ns);
    return TW_MIN(estimate, durations->max_ns);
}
