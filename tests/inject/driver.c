/* inject_driver PID LIBRARY ENTRY TIMEOUT_MS [SIGNAL DELAY_US]
 *
 * Injects, and prints the microseconds that it took. Can have itself signalled along the way.
 * With KILL_AT_REQUEST=N it is killed just before its Nth ptrace request. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "common/base/clock.h"
#include "consumer/inject/inject.h"

static int number(const char *text) {
    return (int)strtol(text, NULL, 10);
}

long real_syscall(long call, ...) __asm__("__real_syscall");
long counted_syscall(long call, long a, long b, long c, long d, long e,
                     long f) __asm__("__wrap_syscall");

long counted_syscall(long call, long a, long b, long c, long d, long e, long f) {
    static int n_requests;
    const char *last = call == SYS_ptrace ? getenv("KILL_AT_REQUEST") : NULL;
    if (last && ++n_requests == number(last))
        raise(SIGKILL);
    return real_syscall(call, a, b, c, d, e, f);
}

static void signal_self_after(int signal_number, long delay_us) {
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = signal_number};
    const struct itimerspec when = {
        .it_value = {delay_us / 1000000, delay_us % 1000000 * 1000 + 1}};
    timer_t timer;
    signal(signal_number, SIG_DFL);
    if (timer_create(CLOCK_MONOTONIC, &event, &timer) < 0 ||
        timer_settime(timer, 0, &when, NULL) < 0)
        abort();
}

int main(int argc, char **argv) {
    if (argc != 5 && argc != 7)
        return 2;
    TW_AUTO_CLOSE int library = open(argv[2], O_RDONLY | O_CLOEXEC);
    if (argc == 7)
        signal_self_after(number(argv[5]), number(argv[6]));
    const uint64_t began_ns = tw_clock_ns(CLOCK_MONOTONIC);
    struct tw_error error;
    if (tw_inject(number(argv[1]), library, argv[3], (uint32_t)number(argv[4]), &error) < 0) {
        fprintf(stderr, "%s\n", error.text);
        return 1;
    }
    printf("%d\n", (int)((tw_clock_ns(CLOCK_MONOTONIC) - began_ns) / 1000));
    return 0;
}
