#include "consumer/cli/process/signals.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "common/base/clock.h"

/* `timeout` signals a program and then its group, which is one request and not two. */
enum {
    SAME_REQUEST_MS = 1000
};

static const int stop_signals[] = {SIGINT, SIGTERM, SIGHUP};
static const int other_forwarded_signals[] = {SIGQUIT, SIGUSR1, SIGUSR2};

static int wake_fd = -1;
static volatile sig_atomic_t child_pid;
static volatile sig_atomic_t stop_signal;
static volatile sig_atomic_t last_signal;
static volatile sig_atomic_t wants_to_give_up;
static uint64_t stop_asked_at_ms; /* the handler's alone */

static void ask_to_stop(int number) {
    if (!stop_signal)
        stop_asked_at_ms = tw_monotonic_ms();
    else if (tw_monotonic_ms() - stop_asked_at_ms >= SAME_REQUEST_MS)
        wants_to_give_up = true;
    stop_signal = number;
}

static void on_signal(int number, siginfo_t *info, void *context) {
    (void)context;
    const int saved_errno = errno;
    /* The terminal signals the whole job, so the command has had these already. */
    const bool is_from_keyboard = info->si_code == SI_KERNEL && number != SIGHUP;
    const bool means_stop = number == SIGINT || number == SIGTERM || number == SIGHUP;
    /* Some servers tell their parent that they are ready with a signal that would kill them. */
    const bool is_for_us = !means_stop && info->si_pid == child_pid;
    last_signal = number;
    if (child_pid == 0 && means_stop)
        ask_to_stop(number);
    else if (child_pid != 0 && !is_from_keyboard && !is_for_us)
        kill(child_pid, number);
    eventfd_write(wake_fd, 1);
    errno = saved_errno;
}

static void only_wake(int number, siginfo_t *info, void *context) {
    (void)number, (void)info, (void)context;
    const int saved_errno = errno;
    eventfd_write(wake_fd, 1);
    errno = saved_errno;
}

/* Handlers, unlike ignoring or blocking, are not inherited by the command. */
static void install(int number, void (*handler)(int, siginfo_t *, void *), bool even_if_ignored) {
    struct sigaction action;
    sigaction(number, NULL, &action);
    if (action.sa_handler == SIG_IGN && !even_if_ignored)
        return;
    action = (struct sigaction){.sa_sigaction = handler, .sa_flags = SA_SIGINFO};
    sigfillset(&action.sa_mask);
    sigaction(number, &action, NULL);
}

int tw_signals_catch(bool has_command, struct tw_error *error) {
    wake_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (wake_fd < 0)
        return tw_error_set(error, -errno, "cannot watch for signals: %s; %s", strerror(errno),
                            tw_remedy(-errno, "try again"));
    /* A script's background job starts with SIGINT ignored, yet is meant to be stopped by it. */
    for (size_t i = 0; i < TW_COUNT(stop_signals); i++)
        install(stop_signals[i], on_signal, stop_signals[i] != SIGHUP);
    for (size_t i = 0; has_command && i < TW_COUNT(other_forwarded_signals); i++)
        install(other_forwarded_signals[i], on_signal, false);
    install(SIGCHLD, only_wake, true);
    install(SIGPIPE, only_wake, false);

    return wake_fd;
}

void tw_signals_acknowledge(void) {
    eventfd_t count;
    eventfd_read(wake_fd, &count);
}

bool tw_signals_want_stop(void) {
    return stop_signal != 0;
}

bool tw_signals_want_to_give_up(void) {
    return wants_to_give_up;
}

/* Signals wait until it is known whom they are for. */
int tw_child_start(struct tw_held_command *held, struct tw_error *error) {
    sigset_t all, usual;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &usual);
    const pid_t pid = tw_held_command_release(held, error);
    if (pid > 0) {
        child_pid = pid;
        if (stop_signal)
            kill(pid, stop_signal);
        stop_signal = 0;
        eventfd_write(wake_fd, 1); /* it may have been killed while it was held */
    }
    pthread_sigmask(SIG_SETMASK, &usual, NULL);
    return TW_MIN(pid, 0);
}

static uint64_t ns_of(struct timeval time) {
    return ((uint64_t)time.tv_sec * 1000000 + (uint64_t)time.tv_usec) * 1000;
}

bool tw_child_reap(bool waits, struct tw_child_end *end) {
    const pid_t pid = child_pid;
    siginfo_t info = {0};
    /* It stays a zombie until no handler can signal its pid, which might otherwise be reused. */
    TEMP_FAILURE_RETRY(waitid(P_PID, (id_t)pid, &info, WEXITED | WNOWAIT | (waits ? 0 : WNOHANG)));
    if (info.si_pid == 0)
        return false;
    child_pid = 0;
    struct rusage usage = {0};
    wait4(pid, NULL, 0, &usage);
    const bool was_killed = info.si_code != CLD_EXITED;
    *end = (struct tw_child_end){
        .status = was_killed ? 128 + info.si_status : info.si_status,
        .signal = was_killed && info.si_status != last_signal ? info.si_status : 0,
        .cpu_ns = ns_of(usage.ru_utime) + ns_of(usage.ru_stime),
    };
    return true;
}
