/* Hosts with many threads. */
#include <signal.h>
#include <stdatomic.h>

#include "tests/host/programs/scenarios.h"

enum {
    N_FLOODERS = 3,
    N_WRITERS = 16,
    THREADS_PER_WAVE = 10,
    WAVES_PER_CHECK = 5, /* fewer threads than half the chunks of 1 MiB */
};

static void run_threads(size_t n_threads, void *(*body)(void *), void (*meanwhile)(void)) {
    pthread_t threads[N_WRITERS];
    for (size_t i = 0; i < n_threads; i++)
        threads[i] = start_thread(body, (void *)(uintptr_t)i);
    if (meanwhile)
        meanwhile();
    for (size_t i = 0; i < n_threads; i++)
        pthread_join(threads[i], NULL);
}

/* ---- A service that stalls ---- */

static pid_t service;
static atomic_bool is_flooding = true, is_service_back;
static atomic_long n_flooded;

static void *flood(void *unused) {
    for (; is_flooding; n_flooded += 1000)
        WRITE_SLICES("flood", 1000);
    AWAIT(is_service_back);
    WRITE_SLICES("resumed", 100);
    return unused;
}

/* Many times what 1 MiB holds. If a writer blocked, this would never return. */
static void await_overflow(void) {
    const long n_before = n_flooded;
    AWAIT(n_flooded > n_before + 300000);
}

static void stop_and_continue(void) {
    AWAIT(n_flooded > 0);
    kill(service, SIGSTOP);
    AWAIT(is_stopped(service));
    await_overflow();
    const long full_kib = private_kib();
    await_overflow();
    print_number(private_kib() - full_kib);
    is_flooding = false;
    kill(service, SIGCONT);
    AWAIT(is_memory_half_free());
    usleep(1000); /* longer than the SDK rests after finding its memory full */
    is_service_back = true;
}

/* Prints by how many KiB it grew while its memory was full, then how many slices flooded it. */
void stall_service(long service_pid) {
    service = (pid_t)service_pid;
    start_tracing();
    run_threads(N_FLOODERS, flood, stop_and_continue);
    print_number(n_flooded);
}

/* ---- Threads that come and go ---- */

static void *write_once(void *unused) {
    WRITE_SLICES("brief", 1);
    return unused;
}

/* It lets the service keep up, so that a missing event is a fault and never an overflow. */
void churn_threads(long n_threads) {
    start_tracing();
    TW_SLICE("test", "throughout");
    for (long wave = 0; wave < n_threads / THREADS_PER_WAVE; wave++) {
        if (wave % WAVES_PER_CHECK == 0)
            AWAIT(is_memory_half_free());
        run_threads(THREADS_PER_WAVE, write_once, NULL);
    }
}

/* ---- Sessions that come and go ---- */

static long n_sessions_due;
static atomic_bool is_writing = true;
static atomic_long n_rounds[N_WRITERS];

static void *write_steadily(void *index) {
    for (; is_writing; n_rounds[(uintptr_t)index]++) {
        TW_SLICE("test", "round");
        WRITE_SLICES("step", 5);
        usleep(1000);
    }
    return NULL;
}

static void follow_sessions(void) {
    for (long session = 1; session <= n_sessions_due; session++) {
        AWAIT(TW_ENABLED("test"));
        for (size_t i = 0; i < N_WRITERS; i++) {
            const long n_before = n_rounds[i];
            AWAIT(n_rounds[i] >= n_before + 2);
        }
        print_number(session);
        AWAIT(!TW_ENABLED("test"));
        print_number(-session);
    }
    is_writing = false;
}

/* Prints a session's number once every writer has written to it, and its negative once it ends. */
void write_through_sessions(long n_sessions) {
    n_sessions_due = n_sessions;
    start_tracing();
    run_threads(N_WRITERS, write_steadily, follow_sessions);
}
