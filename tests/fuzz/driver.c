/* Runs a fuzz target as an ordinary test: its seeds, then seeded mutations of them. */
#include "tests/fuzz/fuzz.h"

#include <string.h>

#include "common/base/random.h"
#include "tests/support/test.h"

enum {
    MAX_SEEDS = 64,
    MAX_EDITS = 4,
    MAX_RUN_BYTES = 32,
};

enum edit {
    FLIP_BIT,
    SET_BYTE,
    NUDGE_BYTE,
    FILL_WITH_EXTREME,
    COPY_RUN,
    INSERT_RUN,
    REMOVE_RUN,
    TRUNCATE,
    N_EDITS,
};

static struct tw_bytes seeds[MAX_SEEDS];
static size_t n_seeds;

void tw_fuzz_add_seed(struct tw_span seed) {
    ck_assert_uint_lt(n_seeds, MAX_SEEDS);
    tw_bytes_append(&seeds[n_seeds++], seed.data, seed.size);
}

/* The input is not empty. */
static void edit(struct tw_bytes *input, uint64_t *random) {
    static const uint8_t extremes[] = {0x00, 0x7f, 0x80, 0xff};
    TW_FUZZ_CHECK(tw_bytes_reserve(input, MAX_RUN_BYTES));
    const size_t at = tw_random_below(random, input->size);
    const size_t from = tw_random_below(random, input->size);
    const size_t longest = TW_MIN(input->size - TW_MAX(at, from), (size_t)MAX_RUN_BYTES);
    const size_t length = 1 + tw_random_below(random, longest);
    const uint8_t value = (uint8_t)tw_random_next(random);
    uint8_t *const here = input->data + at;
    switch ((enum edit)tw_random_below(random, N_EDITS)) {
    case FLIP_BIT:
        *here ^= (uint8_t)(1U << value % 8);
        break;
    case SET_BYTE:
        *here = value;
        break;
    case NUDGE_BYTE:
        *here = (uint8_t)(*here + value % 9 - 4);
        break;
    case FILL_WITH_EXTREME:
        memset(here, extremes[value % TW_COUNT(extremes)], TW_MIN(length, sizeof(uint64_t)));
        break;
    case INSERT_RUN:
        memmove(here + length, here, input->size - at);
        input->size += length;
        __attribute__((fallthrough));
    case COPY_RUN:
        memmove(here, input->data + from, length);
        break;
    case REMOVE_RUN:
        memmove(here, here + length, input->size - at - length);
        input->size -= length;
        break;
    default:
        input->size = at;
    }
}

/* From a block of exactly its size, so that a sanitizer sees a read past the end. */
static void run(struct tw_span input) {
    TW_AUTO_FREE uint8_t *copy = malloc(TW_MAX(input.size, 1));
    TW_FUZZ_CHECK(copy);
    LLVMFuzzerTestOneInput(memcpy(copy, input.data, input.size), input.size);
}

TW_TEST(survives_its_seeds_and_their_mutations) {
    tw_fuzz_seeds();
    TW_FUZZ_CHECK(n_seeds > 0);
    run(tw_span_of("", 0));
    for (size_t i = 0; i < n_seeds; i++)
        run(tw_bytes_span(&seeds[i]));

    uint64_t random = tw_test_seed();
    TW_AUTO_BYTES struct tw_bytes input = {0};
    for (unsigned i = 0; i < tw_test_repetitions(10 * TW_FUZZ_MUTATIONS); i++) {
        const struct tw_bytes *seed = &seeds[i % n_seeds];
        tw_bytes_clear(&input);
        tw_bytes_append(&input, seed->data, seed->size);
        for (uint64_t n = 1 + tw_random_below(&random, MAX_EDITS); n > 0 && input.size > 0; n--)
            edit(&input, &random);
        run(tw_bytes_span(&input));
    }
}
