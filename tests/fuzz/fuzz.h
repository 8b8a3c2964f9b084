/* What a fuzz target defines, and what it may call. It runs in an empty current folder of its own,
 * gives the same result for the same input, and leaks nothing. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "common/base/bytes.h"

/* Each target defines these two. The first returns 0. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Passes a few valid inputs to tw_fuzz_add_seed(). */
void tw_fuzz_seeds(void);

/* Copies the seed. */
void tw_fuzz_add_seed(struct tw_span seed);

/* For what must hold whatever the input. Unlike assert(), it is in every build. */
#define TW_FUZZ_CHECK(condition)                                                                   \
    ((condition) ? (void)0 : tw_fuzz_fail(#condition, __FILE__, __LINE__))

static inline _Noreturn void tw_fuzz_fail(const char *condition, const char *file, int line) {
    fprintf(stderr, "%s:%d: %s does not hold\n", file, line, condition);
    abort();
}
