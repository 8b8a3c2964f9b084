/* How long to wait before trying a connection again: 100 ms, doubling to 30 s, for ever. Each wait
 * is shortened by up to a quarter at random, so that a restarted daemon meets no stampede. */
#pragma once

#include <stdint.h>

enum {
    TW_BACKOFF_FIRST_MS = 100,
    TW_BACKOFF_LONGEST_MS = 30000
};

struct tw_backoff {
    uint32_t ceiling_ms;
    uint64_t random_state;
};

void tw_backoff_init(struct tw_backoff *backoff, uint64_t seed);

uint32_t tw_backoff_next_ms(struct tw_backoff *backoff);

/* Call after a success. */
void tw_backoff_reset(struct tw_backoff *backoff);
