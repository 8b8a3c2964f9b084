/* Programs that a test starts. Commands go through `sh -c` in the test's folder. */
#pragma once

#include <sys/types.h>

#include "tests/support/test.h"

struct tw_process {
    pid_t pid; /* of the program itself, if the command starts with `exec` */
    const char *out_path;
    const char *err_path;
};

/* The texts live as long as the test. */
struct tw_outcome {
    int status; /* the exit status, or 128 + signal */
    const char *out;
    const char *err;
};

struct tw_process tw_spawn(const char *format, ...) TW_PRINTF(1, 2);

/* Waits for the end. A sanitizer's report on standard error fails the test. */
struct tw_outcome tw_wait(struct tw_process process);

struct tw_outcome tw_signal_and_wait(struct tw_process process, int signal_number);

#define tw_run(...) tw_wait(tw_spawn(__VA_ARGS__))

/* Runs a command that must succeed, and returns its standard output. */
#define tw_run_ok(...) tw_output_of(TW_ASSERT_STATUS(tw_run(__VA_ARGS__), 0))

static inline const char *tw_output_of(struct tw_outcome outcome) {
    return outcome.out;
}

#define TW_ASSERT_STATUS(outcome, status) tw_expect_status(outcome, status, __FILE__, __LINE__)

struct tw_outcome tw_expect_status(struct tw_outcome outcome, int status, const char *file,
                                   int line);

/* Whether the program has written `text` to either stream so far. */
bool tw_has_printed(struct tw_process process, const char *text);
