/* durable_count LAST HZ: once it is being recorded, counts from 1 to LAST on a counter track, and
 * prints each tenth value. SIGUSR1 ends the count early. It then prints "counted N", and stays. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <tracewire.h>
#include <unistd.h>

static volatile sig_atomic_t is_cut_short;

static void cut_short(int signal_number) {
    is_cut_short = signal_number;
}

int main(int argc, char **argv) {
    if (argc != 3 || tw_init(NULL) < 0)
        return EXIT_FAILURE;
    const long last = strtol(argv[1], NULL, 10), period_ns = 1000000000 / strtol(argv[2], NULL, 10);
    signal(SIGUSR1, cut_short);
    setlinebuf(stdout);
    while (!TW_ENABLED("test"))
        usleep(1000);
    struct timespec due;
    clock_gettime(CLOCK_MONOTONIC, &due);
    long value = 0;
    while (value < last && !is_cut_short) {
        value++;
        TW_COUNTER("test", "count", value);
        if (value % 10 == 0)
            printf("%ld\n", value);
        due.tv_sec += (due.tv_nsec + period_ns) / 1000000000;
        due.tv_nsec = (due.tv_nsec + period_ns) % 1000000000;
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
    }
    printf("counted %ld\n", value);
    for (;;)
        pause();
}
