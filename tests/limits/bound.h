/* Trying the limits of docs/limits.md on the real programs. Each runs under caps on memory, CPU
 * time and file size, so one that swells or spins before it refuses is killed, and fails. */
#pragma once

#include "tests/support/process.h"

/* Goes before a shell command. Sanitizers reserve terabytes, so there memory has no cap. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define TW_CAPS "ulimit -t 10; ulimit -f 131072; "
#else
#define TW_CAPS "ulimit -t 3; ulimit -f 131072; ulimit -d 131072; "
#endif

/* A row of the manual's table, by a part of each of two cells. */
struct tw_stated {
    const char *what, *limit;
};

void tw_assert_stated(struct tw_stated stated);

struct tw_refusal {
    const char *command;
    int status;
    const char *message; /* a part of standard error */
};

void tw_assert_refused(struct tw_refusal refusal);

/* The refusal's command succeeds with $n at `most`, and is refused with one more. In it,
 * `repeat TEXT` prints $n lines, and $name has $n bytes. */
struct tw_bound {
    struct tw_stated stated;
    uint64_t most;
    struct tw_refusal refusal;
};

void tw_assert_bound(struct tw_bound bound);
