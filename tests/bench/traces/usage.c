/* `bench-usage FILE COMMAND...` runs the command and writes what it took to FILE: seconds of CPU
 * time, seconds elapsed, and its peak memory in KiB. time(1) rounds to 10 ms, which is too coarse.
 */
#include <err.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "common/base/clock.h"
#include "common/base/util.h"

static double seconds(struct timeval time) {
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

int main(int argc, char **argv) {
    if (argc < 3)
        errx(2, "usage: bench-usage FILE COMMAND...");
    const uint64_t began_ns = tw_clock_ns(CLOCK_MONOTONIC);
    pid_t child;
    int status;
    struct rusage usage;
    if (posix_spawnp(&child, argv[2], NULL, NULL, argv + 2, environ) != 0 ||
        wait4(child, &status, 0, &usage) < 0 || status != 0)
        errx(1, "%s failed", argv[2]);
    const uint64_t elapsed_ns = tw_clock_ns(CLOCK_MONOTONIC) - began_ns;

    FILE *out = fopen(argv[1], "we");
    if (!out)
        err(1, "%s", argv[1]);
    fprintf(out, "%.6f %.6f %ld\n", seconds(usage.ru_utime) + seconds(usage.ru_stime),
            (double)elapsed_ns / TW_NS_PER_S, usage.ru_maxrss);
    return fclose(out) != 0;
}
