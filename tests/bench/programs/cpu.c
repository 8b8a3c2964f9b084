/* bench-cpu PID: prints the nanoseconds that a process has run. /proc has only clock ticks for the
 * threads that have ended. */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/base/clock.h"

int main(int argc, char **argv) {
    clockid_t clock;
    const pid_t pid = argc == 2 ? (pid_t)strtol(argv[1], NULL, 10) : 0;
    if (pid <= 0 || clock_getcpuclockid(pid, &clock) != 0)
        errx(2, "usage: bench-cpu PID, of a process that is running");
    printf("%" PRIu64 "\n", tw_clock_ns(clock));
    return EXIT_SUCCESS;
}
