/* hostile_count BATCH: says "ready" once it is being recorded. For each SIGUSR1 it then counts
 * BATCH further on a counter track, from a new thread, and says how far it has come. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <tracewire.h>
#include <unistd.h>

static long value;

static void *count(void *batch) {
    for (long i = 0; i < *(const long *)batch; i++) {
        value++;
        TW_COUNTER("test", "count", value);
    }
    return NULL;
}

int main(int argc, char **argv) {
    sigset_t go;
    sigemptyset(&go);
    sigaddset(&go, SIGUSR1);
    if (argc != 2 || sigprocmask(SIG_BLOCK, &go, NULL) < 0 || tw_init(NULL) < 0)
        return EXIT_FAILURE;
    long batch = strtol(argv[1], NULL, 10);
    setlinebuf(stdout);
    while (!TW_ENABLED("test"))
        usleep(1000);
    puts("ready");
    for (;;) {
        pthread_t thread;
        if (sigwaitinfo(&go, NULL) < 0)
            continue;
        if (pthread_create(&thread, NULL, count, &batch) != 0 || pthread_join(thread, NULL) != 0)
            return EXIT_FAILURE;
        printf("at %ld\n", value);
    }
}
