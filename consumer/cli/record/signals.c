#include "consumer/cli/record/signals.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <sys/eventfd.h>
#include <sys/wait.h>

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/ipc/socket.h"

/* `timeout` signals a program and then its group, which is one request and not two. */
enum {
    SAME_REQUEST_MS = 1000
};

static const int stop_signals[] = {SIGINT, SIGTERM, SIGHUP};
static const int other_forwarded_signals[] = {SIGQUIT, SIGUSR1, SIGUSR2};

static int wake_fd = -1;
static volatile sig_atomic_t child_pid;
static volatile sig_atomic_t stop_signal;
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
        return tw_error_set(error, -errno,
                            "cannot watch for signals: %s; check the limit on open files",
                            strerror(errno));
    /* A script's background job starts with SIGINT ignored, yet is meant to be stopped by it. */
    for (size_t i = 0; i < TW_COUNT(stop_signals); i++)
        install(stop_signals[i], on_signal, stop_signals[i] != SIGHUP);
    for (size_t i = 0; has_command && i < TW_COUNT(other_forwarded_signals); i++)
        install(other_forwarded_signals[i], on_signal, false);
    install(SIGCHLD, only_wake, true);
    install(SIGPIPE, only_wake, false);
    install(SIGXFSZ, only_wake, false);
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

/* Returns 0 or a positive errno. Signals wait until it is known whom they are for. */
static int spawn(char *const *argv, char *const *environment) {
    sigset_t all, usual;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &usual);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &usual);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    pid_t pid;
    const int failure = posix_spawnp(&pid, argv[0], NULL, &attributes, argv, environment);
    posix_spawnattr_destroy(&attributes);
    if (!failure) {
        child_pid = pid;
        if (stop_signal)
            kill(pid, stop_signal);
        stop_signal = 0;
    }
    pthread_sigmask(SIG_SETMASK, &usual, NULL);
    return failure;
}

static size_t count_settings(char *const *settings) {
    size_t count = 0;
    while (settings[count])
        count++;
    return count;
}

static bool is_replaced(const char *ours, char *const *settings) {
    for (; *settings; settings++)
        if (strncmp(ours, *settings, strcspn(*settings, "=") + 1) == 0)
            return true;
    return false;
}

char **tw_environment_with(char *const *settings) {
    char **environment =
        calloc(count_settings(environ) + count_settings(settings) + 1, sizeof *environment);
    if (!environment)
        return NULL;
    char **next = environment;
    for (char **ours = environ; *ours; ours++)
        if (!is_replaced(*ours, settings))
            *next++ = *ours;
    while (*settings)
        *next++ = *settings++;
    return environment;
}

int tw_child_start(char *const *argv, const char *producer_socket, struct tw_error *error) {
    TW_AUTO_BYTES struct tw_bytes setting = {0};
    tw_bytes_printf(&setting, TW_PRODUCER_SOCKET_VARIABLE "=%s", producer_socket);
    TW_AUTO_FREE char **environment =
        setting.failed ? NULL : tw_environment_with((char *[]){(char *)setting.data, NULL});
    const int failure = environment ? spawn(argv, environment) : ENOMEM;
    if (!failure)
        return 0;
    return tw_error_set(error, -failure, "cannot run '%s': %s; %s",
                        tw_printable(tw_span_of_text(argv[0])).text, strerror(failure),
                        failure == ENOENT ? "check its name, and write ./NAME for a program here"
                                          : "it must be an executable, or a script that starts "
                                            "with #!");
}

bool tw_child_reap(bool waits, int *status) {
    const pid_t pid = child_pid;
    siginfo_t info = {0};
    /* It stays a zombie until no handler can signal its pid, which might otherwise be reused. */
    TEMP_FAILURE_RETRY(waitid(P_PID, (id_t)pid, &info, WEXITED | WNOWAIT | (waits ? 0 : WNOHANG)));
    if (info.si_pid == 0)
        return false;
    child_pid = 0;
    waitpid(pid, NULL, 0);
    *status = info.si_code == CLD_EXITED ? info.si_status : 128 + info.si_status;
    return true;
}
