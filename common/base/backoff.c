#include "common/base/backoff.h"

#include "common/base/random.h"
#include "common/base/util.h"

void tw_backoff_init(struct tw_backoff *backoff, uint64_t seed) {
    backoff->random_state = seed;
    tw_backoff_reset(backoff);
}

uint32_t tw_backoff_next_ms(struct tw_backoff *backoff) {
    const uint32_t ceiling_ms = backoff->ceiling_ms;
    backoff->ceiling_ms = TW_MIN(ceiling_ms * 2, (uint32_t)TW_BACKOFF_LONGEST_MS);
    return ceiling_ms - (uint32_t)tw_random_below(&backoff->random_state, ceiling_ms / 4 + 1);
}

void tw_backoff_reset(struct tw_backoff *backoff) {
    backoff->ceiling_ms = TW_BACKOFF_FIRST_MS;
}
