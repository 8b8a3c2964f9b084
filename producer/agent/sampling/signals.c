#include "producer/agent/sampling/signals.h"

#include <pthread.h>

#include "producer/agent/sampling/capture.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct loan {
    unsigned n_borrowers;
    struct sigaction original;
} loans[NSIG];

bool tw_signal_mask_is_blanket(uint64_t blocked) {
    const uint64_t ends = tw_signal_bit(SIGURG) | tw_signal_bit(SIGRTMAX);
    return (blocked & ends) == ends;
}

bool tw_signal_is_ours(int number) {
    struct sigaction action;
    return sigaction(number, NULL, &action) == 0 && action.sa_sigaction == tw_capture_on_signal;
}

static bool is_handled_on_alternate_stack(int number) {
    const int flags = SA_SIGINFO | SA_ONSTACK;
    struct sigaction action;
    return sigaction(number, NULL, &action) == 0 && (action.sa_flags & flags) == flags &&
           action.sa_sigaction != tw_capture_on_signal;
}

/* Go's stacks have no room for a handler, so it takes even routine signals on an alternate stack:
 * SIGCHLD in a program, SIGURG in a library too. Other hosts' alternate stacks may be too small. */
static int stack_flag(void) {
    const bool is_needed =
        is_handled_on_alternate_stack(SIGCHLD) || is_handled_on_alternate_stack(SIGURG);
    return is_needed ? SA_ONSTACK : 0;
}

/* The full mask keeps a handler of the host's from jumping out of ours. */
static bool try_borrow(int number, uint64_t awaited) {
    struct sigaction current, ours = {.sa_sigaction = tw_capture_on_signal,
                                      .sa_flags = SA_SIGINFO | SA_RESTART | stack_flag()};
    sigfillset(&ours.sa_mask);
    if ((awaited & tw_signal_bit(number)) || sigaction(number, NULL, &current) < 0)
        return false;
    if (current.sa_sigaction != tw_capture_on_signal) {
        if (current.sa_handler != SIG_DFL || sigaction(number, &ours, &current) < 0)
            return false;
        if (current.sa_handler != SIG_DFL) { /* the host came in between */
            sigaction(number, &current, NULL);
            return false;
        }
        loans[number].original = current;
    }
    loans[number].n_borrowers++;
    return true;
}

/* SIGURG comes first because its default is to be ignored: it cannot kill a host that resets every
 * disposition. Programs take real-time signals from the bottom. */
int tw_signal_borrow(uint64_t awaited, struct tw_error *error) {
    pthread_mutex_lock(&lock);
    int chosen = try_borrow(SIGURG, awaited) ? SIGURG : 0;
    for (int number = SIGRTMAX; !chosen && number >= SIGRTMIN; number--)
        chosen = try_borrow(number, awaited) ? number : 0;
    pthread_mutex_unlock(&lock);
    if (chosen)
        return chosen;
    return tw_error_set(error, -EBUSY,
                        "the program uses SIGURG and every real-time signal, and the agent needs "
                        "one; leave one at its default, or sample with perf events");
}

/* Ignoring a signal discards it wherever it is pending. */
static void restore(int number) {
    if (!tw_signal_is_ours(number))
        return;
    sigaction(number, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
    sigaction(number, &loans[number].original, NULL);
}

void tw_signal_return(int number) {
    pthread_mutex_lock(&lock);
    if (--loans[number].n_borrowers == 0)
        restore(number);
    pthread_mutex_unlock(&lock);
}

void tw_signal_disown(void) {
    pthread_mutex_init(&lock, NULL);
    for (int number = 1; number < NSIG; number++) {
        restore(number);
        loans[number].n_borrowers = 0;
    }
}
