/* Writes begins and ends that neither a compressor nor a branch predictor can foresee:
 * `bench-slices EVENTS MAX_GAP_NS`. Names, nesting and the work between events are all random. */
#include <stdbool.h>
#include <stdio.h>
#include <tracewire.h>

#include "common/base/random.h"
#include "common/base/util.h"

enum {
    MAX_DEPTH = 8,
    N_NAMES = 8,
};

static void begin(uint64_t name) {
    /* clang-format off */
    switch (name) {
    case 0: TW_BEGIN("bench", "request"); break;
    case 1: TW_BEGIN("bench", "parse"); break;
    case 2: TW_BEGIN("bench", "authorize"); break;
    case 3: TW_BEGIN("bench", "look up"); break;
    case 4: TW_BEGIN("bench", "query"); break;
    case 5: TW_BEGIN("bench", "render"); break;
    case 6: TW_BEGIN("bench", "compress"); break;
    default: TW_BEGIN("bench", "reply"); break;
    }
    /* clang-format on */
}

static void work(uint64_t duration_ns) {
    const uint64_t until_ns = tw_clock_ns(CLOCK_MONOTONIC) + duration_ns;
    while (tw_clock_ns(CLOCK_MONOTONIC) < until_ns)
        continue;
}

int main(int argc, char **argv) {
    if (argc != 3 || tw_init(NULL) < 0 || !TW_ENABLED("bench")) {
        fputs("usage: tracewire record -- bench-slices EVENTS MAX_GAP_NS\n", stderr);
        return 2;
    }
    const uint64_t max_gap_ns = strtoull(argv[2], NULL, 10);
    uint64_t random = 1, depth = 0;
    for (uint64_t n_left = strtoull(argv[1], NULL, 10); n_left > 0; n_left--) {
        const bool may_begin = depth < MAX_DEPTH && depth < n_left;
        if (depth == 0 || (may_begin && tw_random_below(&random, 2))) {
            begin(tw_random_below(&random, N_NAMES));
            depth++;
        } else {
            TW_END("bench");
            depth--;
        }
        work(tw_random_below(&random, max_gap_ns + 1));
    }
    return 0;
}
