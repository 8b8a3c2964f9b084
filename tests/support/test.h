/* What every test program shares: registration, main(), skipping, repetition counts and waiting.
 *
 * Each test runs in a process group of its own, in an empty temporary folder. The socket and state
 * variables point into that folder, and PATH starts with the build's programs. Whatever the test
 * leaves running is killed. Run one with CK_RUN_CASE=name; keep its folder with TW_TEST_KEEP=1. */
#pragma once

#include <check.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/base/clock.h"
#include "common/base/util.h"

/* Runs the body `n_rows` times, each in a fresh process, with `row` counting from 0. */
#define TW_TEST_ROWS(name, n_rows)                                                                 \
    static void name(int row);                                                                     \
    __attribute__((constructor)) static void register_##name(void) {                               \
        static const TTest test = {#name, name, __FILE__, __LINE__};                               \
        tw_test_register(&test, (int)(n_rows));                                                    \
    }                                                                                              \
    static void name(int row __attribute__((unused)))

#define TW_TEST(name) TW_TEST_ROWS(name, 1)

void tw_test_register(const TTest *test, int n_rows);

/* Ends the test as skipped for want of `what`. */
_Noreturn void tw_test_skip(const char *what);

/* Notes that the test goes on without the checks that need `what`. */
void tw_test_skip_part(const char *what);

/* Whether this is tests/run --long. */
bool tw_test_is_long(void);

/* `full` in a long run, else a tenth of it. */
unsigned tw_test_repetitions(unsigned full);

/* TW_TEST_SEED, or a fixed default. */
uint64_t tw_test_seed(void);

/* Formatted text that lives as long as the test. */
const char *tw_text(const char *format, ...) TW_PRINTF(1, 2);

/* Hands over memory that is to live as long as the test. */
void *tw_test_keep(void *memory);

/* The whole file, with a terminator after it; `size` may be NULL. Lives as long as the test. */
const char *tw_read_file(const char *path, size_t *size);

void tw_write_file(const char *path, const char *text);

#define TW_ASSERT_CONTAINS(text, part) tw_assert_contains(text, part, __FILE__, __LINE__)

void tw_assert_contains(const char *text, const char *part, const char *file, int line);

enum {
    TW_TEST_PATIENCE_MS = 60000
};

/* Polls until the condition holds, and fails if it never does. */
#define TW_WAIT_UNTIL(condition)                                                                   \
    for (const uint64_t wait_began_ms = tw_monotonic_ms(); !(condition);)                          \
    tw_test_pause(wait_began_ms, #condition, __FILE__, __LINE__)

void tw_test_pause(uint64_t began_ms, const char *condition, const char *file, int line);
