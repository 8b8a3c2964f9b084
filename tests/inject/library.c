/* A library to inject. Its entry points spoil everything that the injector must restore. */
#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <xmmintrin.h>

int greet(void);
int linger(void);
int fail(void);

int greet(void) {
    static int n_calls;
    for (size_t size = 24; size < 100000; size *= 2) {
        void *volatile block = malloc(size);
        free(block);
    }
    dprintf(STDERR_FILENO, "greeting %d\n", ++n_calls);
    if (__builtin_cpu_supports("avx"))
        __asm__ volatile("vzeroall");
    _MM_SET_ROUNDING_MODE(_MM_ROUND_DOWN);
    errno = EILSEQ;
    return 0;
}

/* Keeps the thread until the file `leave` exists. It yields, as a sleep would replace the kernel's
 * record of the sleep that was interrupted. */
int linger(void) {
    dprintf(STDERR_FILENO, "lingering\n");
    while (access("leave", F_OK) != 0)
        sched_yield();
    return greet();
}

int fail(void) {
    return -EMFILE;
}
