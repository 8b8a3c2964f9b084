#include "consumer/cli/process/probes.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <sys/xattr.h>

#include "common/base/clock.h"
#include "common/ipc/socket.h"
#include "common/sampling/fields.h"
#include "consumer/cli/process/signals.h"
#include "consumer/cli/support/fields.h"
#include "consumer/cli/support/installed.h"
#include "consumer/cli/support/message.h"

#define PROGRAM "tracewire-probes"

enum {
    NOTIFY_FD = 3,
    PATIENCE_MS = 10000,
    REAP_PERIOD_MS = 2,
};

bool tw_probes_are_privileged(void) {
    char path[PATH_MAX];
    return tw_path_beside_us(path, PROGRAM, NULL) == 0 &&
           getxattr(path, "security.capability", NULL, 0) > 0;
}

/* The descriptors that it gets, by their numbers there. -1 is /dev/null. */
struct streams {
    int fds[NOTIFY_FD + 1];
};

/* Returns its pid or a negative errno. In a session of its own, the keyboard's signals pass it by.
 */
static pid_t spawn(char *const *argv, char *const *environment, struct streams streams,
                   struct tw_error *error) {
    const char *path = argv[0];
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    for (int fd = 0; fd <= NOTIFY_FD; fd++) {
        if (streams.fds[fd] >= 0)
            posix_spawn_file_actions_adddup2(&files, streams.fds[fd], fd);
        else
            posix_spawn_file_actions_addopen(&files, fd, "/dev/null", O_RDWR, 0);
    }
    posix_spawn_file_actions_addclosefrom_np(&files, NOTIFY_FD + 1);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    pid_t pid = 0;
    const int failure = posix_spawn(&pid, path, &files, &attributes, argv, environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    if (failure)
        return tw_error_set(error, -failure, "cannot run %s: %s; %s", tw_shown(path).text,
                            strerror(failure),
                            failure == ENOENT || failure == EACCES
                                ? "install it beside tracewire"
                                : tw_remedy(-failure, "raise the limit on processes"));
    return pid;
}

pid_t tw_probes_spawn_resolver(int input_fd, int output_fd, struct tw_span settings, bool may_speak,
                               struct tw_error *error) {
    char path[PATH_MAX];
    if (tw_path_beside_us(path, PROGRAM, error) < 0)
        return error->code;
    TW_AUTO_BYTES struct tw_bytes texts = {0}, argv = {0};
    TW_FOR_EACH_FIELD(folder, settings, TW_SAMPLER_DEBUG_FOLDER) {
        tw_bytes_append(&texts, "--debug-folder=", strlen("--debug-folder="));
        tw_bytes_append(&texts, folder.data, strnlen((const char *)folder.data, folder.size));
        tw_bytes_append(&texts, "", 1);
    }
    tw_bytes_append(&texts, "--resolve", sizeof "--resolve");
    tw_bytes_append(&argv, &(char *){path}, sizeof(char *));
    for (size_t at = 0; at < texts.size && !texts.failed; at += strlen((char *)texts.data + at) + 1)
        tw_bytes_append(&argv, &(char *){(char *)texts.data + at}, sizeof(char *));
    tw_bytes_append(&argv, &(char *){NULL}, sizeof(char *));
    if (texts.failed || argv.failed)
        return tw_error_no_memory(error);
    return spawn((void *)argv.data, environ,
                 (struct streams){{input_fd, output_fd, may_speak ? STDERR_FILENO : -1, -1}},
                 error);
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

/* Our environment with these NAME=VALUE settings, up to a NULL, which it borrows. It is a copy
 * because the private service's threads are running. Free it; NULL when memory is short. */
static char **environment_with(char *const *settings) {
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

static bool await_readiness(int fd) {
    const uint64_t until_ms = tw_monotonic_ms() + PATIENCE_MS;
    for (uint64_t now_ms; (now_ms = tw_monotonic_ms()) < until_ms && !tw_signals_want_to_give_up();)
        if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, (int)(until_ms - now_ms)) > 0)
            return read(fd, &(char){0}, 1) == 1;
    return false;
}

int tw_probes_start(struct tw_probes *probes, const char *producer_socket, bool may_speak,
                    struct tw_error *error) {
    char path[PATH_MAX];
    if (tw_path_beside_us(path, PROGRAM, error) < 0)
        return error->code;
    char notify[32], socket[PATH_MAX];
    snprintf(notify, sizeof notify, "TRACED_PROBES_NOTIFY_FD=%d", NOTIFY_FD);
    snprintf(socket, sizeof socket, TW_PRODUCER_SOCKET_VARIABLE "=%s",
             producer_socket ? producer_socket : tw_producer_socket_name());
    TW_AUTO_FREE char **environment = environment_with((char *[]){notify, socket, NULL});
    if (!environment)
        return tw_error_no_memory(error);

    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return tw_error_set(error, -errno, "cannot run " PROGRAM ": %s; %s", strerror(errno),
                            tw_remedy(-errno, "try again"));
    TW_AUTO_CLOSE int ready_fd = ends[0];
    const struct streams streams = {{-1, -1, may_speak ? STDERR_FILENO : -1, ends[1]}};
    const pid_t pid =
        spawn((char *[]){path, (char[]){"--exit-with-parent"}, NULL}, environment, streams, error);
    close(ends[1]);
    if (pid < 0)
        return pid;
    probes->pid = pid;
    if (await_readiness(ready_fd))
        return 0;
    tw_probes_stop(probes, error);
    return tw_error_set(error, -ECHILD, PROGRAM " did not get ready; run %s yourself to see why",
                        tw_shown(path).text);
}

int tw_probes_stop(struct tw_probes *probes, struct tw_error *error) {
    const pid_t pid = probes->pid;
    probes->pid = 0;
    if (pid == 0)
        return 0;
    int status;
    if (waitpid(pid, &status, WNOHANG) == pid)
        return tw_error_set(error, -ECHILD,
                            PROGRAM " ended early (%s %d), so the trace lacks its later data; "
                                    "record again",
                            WIFSIGNALED(status) ? "signal" : "status",
                            WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
    kill(pid, SIGTERM);
    kill(pid, SIGCONT);
    for (const uint64_t until_ms = tw_monotonic_ms() + PATIENCE_MS; tw_monotonic_ms() < until_ms;
         poll(NULL, 0, REAP_PERIOD_MS))
        if (waitpid(pid, NULL, WNOHANG) != 0)
            return 0;
    kill(pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    return tw_error_set(error, -ETIMEDOUT,
                        PROGRAM " did not end and was killed; kernel events may stay on until it "
                                "next runs");
}
