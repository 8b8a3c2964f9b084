/* Sleeps 500 times under the name "dozer", with a slice and a new page of memory after each sleep.
 * Prints its pid, and how often the kernel has switched it out. */
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <tracewire.h>

#include "common/base/clock.h"
#include "common/base/util.h"

enum {
    N_SLEEPS = 500,
    PAGE_BYTES = 4096,
    WORK_NS = 20000,
    SLEEP_US = 300,
};

int main(void) {
    char *pages = mmap(NULL, (size_t)N_SLEEPS * PAGE_BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED || tw_init(NULL) < 0 || prctl(PR_SET_NAME, "dozer") < 0)
        return EXIT_FAILURE;
    for (size_t i = 0; i < N_SLEEPS; i++) {
        usleep(SLEEP_US);
        TW_SLICE("test", "awake");
        pages[i * PAGE_BYTES] = 1;
        for (const uint64_t until = tw_clock_ns(CLOCK_BOOTTIME) + WORK_NS;
             tw_clock_ns(CLOCK_BOOTTIME) < until;)
            continue;
    }
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    printf("%d %ld\n", getpid(), usage.ru_nvcsw + usage.ru_nivcsw);
    return EXIT_SUCCESS;
}
