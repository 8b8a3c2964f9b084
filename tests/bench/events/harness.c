/* Times one loop of one tracer: `PROGRAM LOOP THREADS EVENTS [BURST]`. The threads share the
 * events, and with BURST they sleep after each so many, and begin the next together.
 *
 * Prints nanoseconds of CPU time per event, of the writing threads and of the whole process, and
 * the elapsed seconds. There is no warm-up: first-use costs and page faults are in the figures. */
#include "tests/bench/events/harness.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "common/base/clock.h"
#include "producer/sdk/guest/clock.h"

enum {
    MAX_THREADS = 64,
    PAUSE_US = 20000,
    PACED_NS_PER_EVENT = 99, /* just over 10 million a second, since it never runs ahead */
    PACED_TURNS_PER_STEP = 50,
};

static const char *loop;
static long n_turns, n_burst_turns;
static pthread_barrier_t burst_begins; /* or the threads drift apart, and never contend */
static _Atomic uint64_t threads_ns;
static const char *volatile text = "customers"; /* so that no compiler knows its length */

static void read_counter(void) {
    for (long i = 0; i < 2 * n_turns; i++)
        __asm__ volatile("" : : "r"(tw_cpu_ticks()));
}

/* Spins between steps of 10 µs, as a program that is busy with its own work would. After a delay
 * it catches up at full speed. */
static void write_paced(void) {
    const uint64_t began_ns = tw_clock_ns(CLOCK_MONOTONIC);
    for (long done = 0; done < n_turns; done += PACED_TURNS_PER_STEP) {
        const uint64_t due_ns = began_ns + 2 * (uint64_t)done * PACED_NS_PER_EVENT;
        while (tw_clock_ns(CLOCK_MONOTONIC) < due_ns)
            continue;
        bench_plain(TW_MIN(n_turns - done, PACED_TURNS_PER_STEP));
    }
}

static void write_bursts(void) {
    for (long done = 0; done < n_turns; done += n_burst_turns) {
        if (done > 0)
            usleep(PAUSE_US);
        pthread_barrier_wait(&burst_begins);
        const long n_now = TW_MIN(n_turns - done, n_burst_turns);
        if (strcmp(loop, "arguments") == 0)
            bench_arguments(n_now, text);
        else
            bench_plain(n_now);
    }
}

static void *run_loop(void *unused) {
    const uint64_t began_ns = tw_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    if (strcmp(loop, "counter") == 0)
        read_counter();
    else if (strcmp(loop, "paced") == 0)
        write_paced();
    else
        write_bursts();
    threads_ns += tw_clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns;
    return unused;
}

int main(int argc, char **argv) {
    const long n_threads = argc == 4 || argc == 5 ? strtol(argv[2], NULL, 10) : 0;
    if (n_threads < 1 || n_threads > MAX_THREADS) {
        fprintf(stderr, "usage: %s counter|disabled|plain|arguments|paced THREADS EVENTS [BURST]\n",
                argv[0]);
        return 2;
    }
    loop = argv[1];
    n_turns = strtol(argv[3], NULL, 10) / n_threads / 2;
    n_burst_turns = argc == 5 ? TW_MAX(strtol(argv[4], NULL, 10) / n_threads / 2, 1) : n_turns;
    const bool needs_session = strcmp(loop, "counter") != 0 && strcmp(loop, "disabled") != 0;
    if (bench_connect() != needs_session) {
        fprintf(stderr, "%s: '%s' needs %s session\n", argv[0], loop, needs_session ? "a" : "no");
        return 1;
    }

    pthread_barrier_init(&burst_begins, NULL, (unsigned)n_threads);
    const uint64_t wall_began_ns = tw_clock_ns(CLOCK_MONOTONIC);
    const uint64_t began_ns = tw_clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    pthread_t threads[MAX_THREADS];
    for (long i = 0; i < n_threads; i++)
        if (pthread_create(&threads[i], NULL, run_loop, NULL) != 0)
            return 1;
    for (long i = 0; i < n_threads; i++)
        pthread_join(threads[i], NULL);
    const uint64_t process_ns = tw_clock_ns(CLOCK_PROCESS_CPUTIME_ID) - began_ns;
    const uint64_t elapsed_ns = tw_clock_ns(CLOCK_MONOTONIC) - wall_began_ns;
    const double n_events = (double)(2 * n_turns * n_threads);
    printf("%.3f %.3f %.6f\n", (double)threads_ns / n_events, (double)process_ns / n_events,
           (double)elapsed_ns / 1e9);
    return 0;
}
