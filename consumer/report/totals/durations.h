/* The durations of one name's slices, kept for their percentiles in bounded memory: every value up
 * to TW_EXACT_DURATIONS of them, and after that a histogram that is right to within 0.4%. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    TW_EXACT_DURATIONS = 65536
};

/* All zeros holds none. */
struct tw_durations {
    uint64_t count;
    uint64_t min_ns;
    uint64_t max_ns;
    uint64_t *values; /* the durations while they are exact, then the count in each bucket */
    size_t capacity;
};

void tw_durations_deinit(struct tw_durations *durations);

/* Returns 0 or -ENOMEM. */
int tw_durations_add(struct tw_durations *durations, uint64_t ns);

static inline bool tw_durations_are_exact(const struct tw_durations *durations) {
    return durations->count <= TW_EXACT_DURATIONS;
}

/* Call between the last addition and the first percentile. */
void tw_durations_sort(struct tw_durations *durations);

/* The smallest duration that at least `percent` of them do not exceed; 0 if there are none. */
uint64_t tw_durations_percentile(const struct tw_durations *durations, unsigned percent);
