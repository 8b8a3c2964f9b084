/* Threads whose waits and work are known. It prints "ready", waits for SIGUSR1, does what its
 * argument names, prints what it measured and "done", and stays until it is killed. */
#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/base/clock.h"

#define NAMED __attribute__((noinline))

static uint64_t now_ns(void) {
    return tw_clock_ns(CLOCK_BOOTTIME);
}

static NAMED uint64_t long_nap(void) {
    const uint64_t began_ns = now_ns();
    usleep(50000);
    return now_ns() - began_ns;
}

static NAMED uint64_t short_nap(void) {
    const uint64_t began_ns = now_ns();
    usleep(200);
    return now_ns() - began_ns;
}

static NAMED void *idle_from_before(void *unused) {
    pause();
    return unused;
}

static NAMED void *hang(void *unused) {
    pause();
    return unused;
}

static void *end_at_once(void *unused) {
    return unused;
}

/* Replaces a time on the wall with the CPU time that it got until then. */
static NAMED void *spin(void *time_ns) {
    while (now_ns() < *(uint64_t *)time_ns)
        for (volatile int i = 0; i < 10000; i++)
            ;
    *(uint64_t *)time_ns = tw_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    return NULL;
}

static pthread_t start_thread(void *(*run)(void *), void *argument) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, run, argument) != 0)
        _exit(1);
    return thread;
}

/* A short nap may be long on a busy machine, so those of 20 ms are counted. */
static void take_naps(void) {
    start_thread(hang, NULL);
    pthread_join(start_thread(end_at_once, NULL), NULL);
    uint64_t long_ns = 0, n_overslept = 0;
    for (int i = 0; i < 4; i++) {
        long_ns += long_nap();
        for (int j = 0; j < 20; j++)
            n_overslept += short_nap() >= 20 * TW_NS_PER_MS;
    }
    printf("long_ns %" PRIu64 " overslept %" PRIu64 "\n", long_ns, n_overslept);
}

/* Two threads preempt each other on one CPU. */
static void compete(void) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    if (sched_setaffinity(0, sizeof one, &one) < 0)
        _exit(1);
    const uint64_t began_ns = now_ns(), end_ns = began_ns + 400 * TW_NS_PER_MS;
    uint64_t times_ns[] = {end_ns, end_ns};
    const pthread_t first = start_thread(spin, &times_ns[0]);
    pthread_join(start_thread(spin, &times_ns[1]), NULL);
    pthread_join(first, NULL);
    printf("wall_ns %" PRIu64 " cpu_ns %" PRIu64 "\n", now_ns() - began_ns,
           times_ns[0] + times_ns[1]);
}

static void spin_alone(void) {
    uint64_t time_ns = now_ns() + 300 * TW_NS_PER_MS;
    pthread_join(start_thread(spin, &time_ns), NULL);
    printf("cpu_ns %" PRIu64 "\n", time_ns);
}

static int nap_as_child(void *unused) {
    (void)unused;
    return long_nap() == 0;
}

/* The parent of a vfork waits uninterruptibly. */
static NAMED void await_vfork(void) {
    static char stack[65536];
    if (clone(nap_as_child, stack + sizeof stack, CLONE_VFORK | SIGCHLD, NULL) < 0)
        _exit(1);
}

static void switch_often(void) {
    const uint64_t began_ns = now_ns();
    while (now_ns() - began_ns < 300 * TW_NS_PER_MS)
        short_nap();
}

int main(int argc, char **argv) {
    sigset_t go;
    sigemptyset(&go);
    sigaddset(&go, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &go, NULL);
    setlinebuf(stdout);
    start_thread(idle_from_before, NULL);
    puts("ready");
    if (argc != 2 || sigwaitinfo(&go, NULL) < 0)
        return 1;
    if (strcmp(argv[1], "naps") == 0)
        take_naps();
    else if (strcmp(argv[1], "compete") == 0)
        compete();
    else if (strcmp(argv[1], "spin") == 0)
        spin_alone();
    else if (strcmp(argv[1], "vfork") == 0)
        await_vfork();
    else
        switch_often();
    puts("done");
    pause();
    return 0;
}
