/* Work that lasts a known CPU time, however busy the machine is. */
#pragma once

#include <stdint.h>
#include <time.h>

static inline int64_t thread_cpu_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* The time is the caller's own, and next to none of it is the clock's. */
__attribute__((always_inline)) static inline void spin(int64_t duration_us) {
    for (const int64_t until_us = thread_cpu_us() + duration_us; thread_cpu_us() < until_us;)
        for (int i = 0; i < 200000; i++)
            __asm__ volatile("" : "+r"(i));
}
