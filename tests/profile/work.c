/* profile_work MAIN_MS [THREAD_MS [wait]]: spends MAIN_MS of CPU time, and then THREAD_MS on a new
 * thread, 3:1 in three_parts() and one_part(). With `wait` it first says "ready", and waits for
 * SIGUSR1. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/profile/spin.h"

enum {
    N_ROUNDS = 2
};

__attribute__((noinline)) static void three_parts(int64_t part_us) {
    spin(3 * part_us);
}

__attribute__((noinline)) static void one_part(int64_t part_us) {
    spin(part_us);
}

__attribute__((noinline)) static void split(const char *duration_ms) {
    const int64_t part_us = strtol(duration_ms, NULL, 10) * 1000 / 4 / N_ROUNDS;
    for (int i = 0; i < N_ROUNDS; i++) {
        three_parts(part_us);
        one_part(part_us);
    }
}

static void *late_thread(void *duration_ms) {
    split(duration_ms);
    return NULL;
}

static void await_signal(void) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    puts("ready");
    fflush(stdout);
    sigwait(&signals, &(int){0});
}

int main(int argc, char **argv) {
    if (argc < 2)
        return EXIT_FAILURE;
    if (argc > 3)
        await_signal();
    split(argv[1]);
    pthread_t thread;
    if (argc > 2 &&
        (pthread_create(&thread, NULL, late_thread, argv[2]) || pthread_join(thread, NULL)))
        return EXIT_FAILURE;
    return EXIT_SUCCESS;
}
