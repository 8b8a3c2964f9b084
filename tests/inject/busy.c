/* Three threads repeat one computation on malloc and floating point until SIGTERM. Each prints its
 * result, and prints again if that or the thread's state ever changes. */
#include <errno.h>
#include <fenv.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>

typedef double lanes __attribute__((vector_size(32)));

static atomic_bool is_ending;
static pthread_barrier_t all_started;

static void end(int signal_number) {
    is_ending = signal_number == SIGTERM;
}

__attribute__((target_clones("avx", "default"))) static double compute(void) {
    lanes sums = {1, 2, 3, 4};
    long double extended = 1;
    for (size_t i = 1; i < 200; i++) {
        double *volatile block = malloc(i * 67);
        *block = (double)i;
        for (int j = 0; j < 10; j++) {
            sums = sums * 0.999 + *block;
            extended = extended * 0.999L + 1;
        }
        free(block);
    }
    return sums[0] + sums[1] + sums[2] + sums[3] + (double)extended;
}

static void *work(void *unused) {
    char spare[64 * 1024];
    stack_t alternate = {.ss_sp = spare, .ss_size = sizeof spare};
    sigaltstack(&alternate, NULL);
    fesetround(FE_UPWARD);
    const double first = compute();
    printf("%a\n", first);
    if (pthread_barrier_wait(&all_started))
        fputs("ready\n", stderr);

    errno = EDOM;
    for (int is_last = 0; !is_last;) {
        is_last = is_ending;
        const double result = compute();
        sigset_t mask;
        pthread_sigmask(SIG_BLOCK, NULL, &mask);
        sigaltstack(NULL, &alternate);
        if (result != first || errno != EDOM || !sigismember(&mask, SIGUSR2) ||
            sigismember(&mask, SIGUSR1) || alternate.ss_sp != spare) {
            printf("changed: %a, errno %d\n", result, errno);
            break;
        }
    }
    return unused;
}

int main(void) {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    signal(SIGTERM, end);
    sigset_t mask;
    sigemptyset(&mask);
    sigaddset(&mask, SIGUSR2);
    pthread_sigmask(SIG_BLOCK, &mask, NULL);

    pthread_t others[2];
    pthread_barrier_init(&all_started, NULL, 3);
    for (size_t i = 0; i < 2; i++)
        pthread_create(&others[i], NULL, work, NULL);
    work(NULL);
    for (size_t i = 0; i < 2; i++)
        pthread_join(others[i], NULL);
    return 0;
}
