#include "tests/soak/producer.h"

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <tracewire.h>
#include <unistd.h>

enum {
    N_BURSTS = 4,
    PAUSE_US = 10000 /* so that other lanes' sessions begin and end in its lifetime */
};

static long lane, n_slices;

#define WRITE_IN_LANE(number, id)                                                                  \
    if (lane == (number)) {                                                                        \
        TW_SLICE("lane" #number, "work", TW_INT("id", id));                                        \
    }

static void *write_slices(void *unused) {
    _Static_assert(TW_N_LANES == 4, "a category is a constant");
    for (long i = 0; i < n_slices; i++) {
        if (i % (n_slices / N_BURSTS + 1) == 0)
            usleep(PAUSE_US);
        WRITE_IN_LANE(0, i)
        WRITE_IN_LANE(1, i)
        WRITE_IN_LANE(2, i)
        WRITE_IN_LANE(3, i)
    }
    return unused;
}

static void fork_writer(bool is_killed) {
    if (fork() != 0)
        return;
    write_slices(NULL);
    if (is_killed)
        raise(SIGKILL);
    _exit(EXIT_SUCCESS);
}

static void meet(enum tw_fate fate) {
    pthread_t thread;
    if (fate == TW_FATE_HAS_THREAD && pthread_create(&thread, NULL, write_slices, NULL) != 0)
        abort();
    if (fate == TW_FATE_FORKS) {
        fork_writer(false);
        fork_writer(true);
    }
    write_slices(NULL);
    if (fate == TW_FATE_IS_KILLED)
        raise(SIGKILL);
    if (fate == TW_FATE_HAS_THREAD)
        pthread_join(thread, NULL);
    while (wait(NULL) > 0)
        continue;
}

static void reside(void) {
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTERM);
    sigprocmask(SIG_BLOCK, &stop, NULL);
    while (!TW_ENABLED("resident"))
        usleep(PAUSE_US);
    fputs("residing\n", stderr);
    long n_events = 0;
    do
        TW_COUNTER("resident", "events", ++n_events);
    while (sigtimedwait(&stop, NULL, &(struct timespec){.tv_nsec = PAUSE_US * 1000L}) < 0);
    printf("%ld\n", n_events);
}

int main(int argc, char **argv) {
    const struct tw_options options = {.size = sizeof options, .wait_ms = 60000};
    if (tw_init(&options) < 0)
        return EXIT_FAILURE;
    if (argc < 4) {
        reside();
        return EXIT_SUCCESS;
    }
    lane = strtol(argv[1], NULL, 10);
    n_slices = strtol(argv[3], NULL, 10);
    meet((enum tw_fate)strtol(argv[2], NULL, 10));
    return EXIT_SUCCESS;
}
