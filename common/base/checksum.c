/* Fletcher's two running sums, in eight lanes of 64 bits. A CRC or a hash would cost several times
 * the copy that it guards. */
#include "common/base/checksum.h"

typedef uint64_t pair __attribute__((vector_size(16)));

enum {
    N_PAIRS = 4,
    BLOCK_BYTES = N_PAIRS * sizeof(pair)
};

struct sums {
    pair plain[N_PAIRS], weighted[N_PAIRS];
};

static inline void add_block(struct sums *sums, const uint8_t *block, uint8_t *copy) {
#pragma GCC unroll 4
    for (size_t i = 0; i < N_PAIRS; i++) {
        pair words;
        memcpy(&words, block + i * sizeof words, sizeof words);
        sums->weighted[i] += sums->plain[i] += words;
        if (copy)
            memcpy(copy + i * sizeof words, &words, sizeof words);
    }
}

static inline uint64_t mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 32;
}

/* Each byte is loaded once, so the sum is that of the copy even if the original is changing. */
__attribute__((always_inline)) static inline uint32_t sum_up(struct tw_span data, uint8_t *copy) {
    struct sums sums = {0};
    size_t done = 0;
    for (; done + BLOCK_BYTES <= data.size; done += BLOCK_BYTES)
        add_block(&sums, data.data + done, copy ? copy + done : NULL);
    uint8_t last[BLOCK_BYTES] = {0};
    memcpy(last, data.data + done, data.size - done);
    add_block(&sums, last, NULL);
    if (copy)
        memcpy(copy + done, last, data.size - done);

    uint64_t even = data.size, odd = 0;
#pragma GCC unroll 4
    for (size_t i = 0; i < N_PAIRS; i++) {
        even = mix(mix(even, sums.plain[i][0]), sums.weighted[i][0]);
        odd = mix(mix(odd, sums.plain[i][1]), sums.weighted[i][1]);
    }
    return (uint32_t)mix(mix(even, 1), odd) | 1;
}

uint32_t tw_checksum(struct tw_span data) {
    return sum_up(data, NULL);
}

uint32_t tw_checksum_copy(uint8_t *copy, struct tw_span data) {
    return sum_up(data, copy);
}
