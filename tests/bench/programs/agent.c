/* bench-agent: the target of the row `agent`. It does a fixed amount of work below 8 KiB of
 * stack, reading the clock all the while, and prints its elapsed seconds and the share of them that
 * was stolen from it: the gaps between two readings that are long enough to be an interruption.
 * Gaps so long that the thread must have lost its CPU are given apart. */
#include <stdint.h>
#include <stdio.h>
#include <time.h>

enum {
    N_READINGS = 30 * 1000 * 1000,
    N_FRAMES = 32,
    FRAME_BYTES = 256,
    INTERRUPTED_NS = 500,
    PREEMPTED_NS = 500 * 1000,
};

static int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

__attribute__((noinline)) static void watch_clock(void) {
    const int64_t began_ns = now_ns();
    int64_t last_ns = began_ns, brief_ns = 0, long_ns = 0;
    for (int i = 0; i < N_READINGS; i++) {
        const int64_t gap_ns = now_ns() - last_ns;
        last_ns += gap_ns;
        if (gap_ns >= INTERRUPTED_NS)
            *(gap_ns < PREEMPTED_NS ? &brief_ns : &long_ns) += gap_ns;
    }
    const double elapsed_ns = (double)(last_ns - began_ns);
    printf("result %f %f %f\n", elapsed_ns / 1e9, 100 * (double)brief_ns / elapsed_ns,
           100 * (double)(brief_ns + long_ns) / elapsed_ns);
}

__attribute__((noinline)) static void descend(int n_frames) { /* NOLINT(misc-no-recursion) */
    char frame[FRAME_BYTES];
    if (n_frames > 0)
        descend(n_frames - 1);
    else
        watch_clock();
    __asm__ volatile("" : : "r"(frame) : "memory");
}

int main(void) {
    descend(N_FRAMES);
    return 0;
}
