#include "consumer/cli/process/held.h"

#include <errno.h>
#include <limits.h>
#include <paths.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "common/ipc/socket.h"
#include "consumer/cli/process/preload.h"
#include "consumer/cli/support/message.h"

/* Returns a positive errno. execvp() would give a program for another machine to the shell. */
static int execute(char *const *argv) {
    if (!argv[0][0] || strchr(argv[0], '/')) {
        execv(argv[0], argv);
        return errno;
    }
    const char *folders = getenv("PATH");
    int failure = ENOENT;
    for (const char *at = folders ? folders : _PATH_DEFPATH;; at++) {
        const int length = (int)strcspn(at, ":");
        char path[PATH_MAX];
        if (snprintf(path, sizeof path, "%.*s%s%s", length, at, length ? "/" : "", argv[0]) <
            (int)sizeof path) {
            execv(path, argv);
            if (errno == EACCES)
                failure = EACCES;
            else if (errno != ENOENT && errno != ENOTDIR)
                return errno;
        }
        at += length;
        if (!*at)
            return failure;
    }
}

/* A byte opens the gate. An exec closes it, and a failure sends its errno back. */
static _Noreturn void wait_at_gate(int gate_fd, char *const *argv, const char *producer_socket,
                                   bool preloads_agent) {
    /* Even in a script's background job, the signals that we pass on are meant to stop it. */
    signal(SIGINT, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
    if (TEMP_FAILURE_RETRY(read(gate_fd, &(char){0}, 1)) == 1) {
        int failure = preloads_agent ? -tw_preload_set_environment() : 0;
        if (!failure)
            failure = setenv(TW_PRODUCER_SOCKET_VARIABLE, producer_socket, true) < 0
                          ? errno
                          : execute(argv);
        send(gate_fd, &failure, sizeof failure, MSG_NOSIGNAL);
    }
    _exit(EXIT_FAILURE);
}

int tw_held_command_fork(struct tw_held_command *held, char *const *argv,
                         const char *producer_socket, bool preloads_agent, struct tw_error *error) {
    signal(SIGCHLD, SIG_DFL); /* were it ignored, the command would leave no status */
    int ends[2] = {-1, -1};
    const pid_t pid = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0 ? -1 : fork();
    if (pid == 0) {
        close(ends[0]);
        wait_at_gate(ends[1], argv, producer_socket, preloads_agent);
    }
    const int failure = errno;
    tw_close_slot(&ends[1]);
    if (pid < 0) {
        tw_close_slot(&ends[0]);
        return tw_error_set(error, -failure, "cannot run '%s': %s; %s", tw_shown(argv[0]).text,
                            strerror(failure), tw_remedy(-failure, "raise the limit on processes"));
    }
    *held = (struct tw_held_command){.pid = pid, .gate_fd = ends[0], .name = argv[0]};
    return 0;
}

/* Returns an errno, or 0 if the command runs or was killed while it waited. */
static int open_gate(int gate_fd) {
    if (send(gate_fd, "", 1, MSG_NOSIGNAL) < 0 && errno != EPIPE)
        return errno;
    int failure;
    return TEMP_FAILURE_RETRY(read(gate_fd, &failure, sizeof failure)) == sizeof failure ? failure
                                                                                         : 0;
}

pid_t tw_held_command_release(struct tw_held_command *held, struct tw_error *error) {
    const int failure = open_gate(held->gate_fd);
    if (failure)
        return tw_error_set(
            error, -failure, "cannot run '%s': %s; %s", tw_shown(held->name).text,
            strerror(failure),
            failure == ENOENT
                ? "check its name, and write ./NAME for a program here"
                : tw_remedy(-failure, "it must be an executable, or a script that starts with #!"));
    const pid_t pid = held->pid;
    close(held->gate_fd);
    *held = (struct tw_held_command){0};
    return pid;
}

void tw_held_command_deinit(struct tw_held_command *held) {
    if (held->pid == 0)
        return;
    close(held->gate_fd);
    kill(held->pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(held->pid, NULL, 0));
    *held = (struct tw_held_command){0};
}
