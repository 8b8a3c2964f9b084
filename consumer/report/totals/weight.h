/* Sums of nanoseconds or of counts, for which a file may claim any figure. */
#pragma once

#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>

#include "common/base/util.h"
#include "common/text/units.h"

/* Stops at the largest value. */
static inline uint64_t tw_weight_sum(uint64_t a, uint64_t b) {
    return a + TW_MIN(b, UINT64_MAX - a);
}

static inline struct tw_quantity tw_format_weight(uint64_t weight, bool is_time) {
    if (is_time)
        return tw_format_duration(weight);
    struct tw_quantity count;
    snprintf(count.text, sizeof count.text, "%" PRIu64, weight);
    return count;
}
