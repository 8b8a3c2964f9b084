#include "consumer/client/remote/ssh.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "common/system/folders.h"
#include "common/text/text.h"

enum {
    MAX_STDERR_BYTES = 1 << 20,
    QUOTED_BYTES = 600,
    EXIT_PATIENCE_MS = 500,
    STATUS_NOT_FOUND = 127,
    STATUS_SSH_FAILED = 255,
};

/* ---- Starting ---- */

/* The variable is shell text, as GIT_SSH_COMMAND is; the route's parts are only ever arguments.
 * Ctrl-C reaches the whole process group, and the link must outlive it to bring the trace home. */
static void put_script(struct tw_bytes *script) {
    const char *command = tw_nonempty_variable(TW_SSH_VARIABLE);
    tw_bytes_printf(script, "trap '' INT TERM; exec env %s \"$@\"", command ? command : "ssh");
}

/* Returns 0 or a positive errno, as posix_spawn() does. */
static int spawn(struct tw_ssh *ssh, const char *const *argv, int stream_fd) {
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none;
    sigemptyset(&none);
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    posix_spawnattr_setsigmask(&attributes, &none);
    int rc = posix_spawn_file_actions_adddup2(&actions, stream_fd, STDIN_FILENO);
    if (rc == 0)
        rc = posix_spawn_file_actions_adddup2(&actions, stream_fd, STDOUT_FILENO);
    if (rc == 0)
        rc = posix_spawn_file_actions_adddup2(&actions, ssh->stderr_fd, STDERR_FILENO);
    if (rc == 0)
        rc = posix_spawn(&ssh->pid, "/bin/sh", &actions, &attributes, (char *const *)argv, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return rc;
}

static int run(struct tw_ssh *ssh, const struct tw_route *route, int stream_fd) {
    TW_AUTO_BYTES struct tw_bytes script = {0};
    put_script(&script);
    if (script.failed)
        return ENOMEM;
    char port[sizeof "65535"];
    snprintf(port, sizeof port, "%u", route->peer.port);
    const char *argv[16] = {"sh", "-c", (const char *)script.data, "ssh", "-T"};
    const char **word = argv + 5;
    if (route->user[0]) {
        *word++ = "-l";
        *word++ = route->user;
    }
    if (route->peer.port) {
        *word++ = "-p";
        *word++ = port;
    }
    *word++ = "--";
    *word++ = route->peer.host;
    *word++ = "tracewire";
    *word = "bridge";
    return spawn(ssh, argv, stream_fd);
}

/* The other machine writes to this file, so it cannot grow. */
static bool open_stderr(struct tw_ssh *ssh) {
    ssh->stderr_fd = memfd_create("ssh-stderr", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    return ssh->stderr_fd >= 0 && ftruncate(ssh->stderr_fd, MAX_STDERR_BYTES) == 0 &&
           fcntl(ssh->stderr_fd, F_ADD_SEALS, F_SEAL_GROW) == 0;
}

int tw_ssh_start(struct tw_ssh *ssh, const struct tw_route *route, struct tw_error *error) {
    int ends[2] = {-1, -1};
    const int rc = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 && open_stderr(ssh)
                       ? run(ssh, route, ends[1])
                       : errno;
    tw_close_slot(&ends[1]);
    if (rc == 0)
        return ends[0];
    tw_close_slot(&ends[0]);
    return tw_error_set(error, rc == EAGAIN ? -ENOMEM : -rc, "cannot start ssh: %s; %s",
                        strerror(rc), tw_remedy(-rc, "raise the limit on processes"));
}

/* ---- Ending ---- */

/* Returns its exit status; -1 if it runs on, was killed, or was reaped by the program we are in. */
static int reap_within(struct tw_ssh *ssh, int patience_ms) {
    int status = -1;
    for (; ssh->pid > 0; poll(NULL, 0, 1)) {
        if (waitpid(ssh->pid, &status, WNOHANG) != 0)
            ssh->pid = 0;
        if (ssh->pid == 0 || patience_ms-- == 0)
            break;
    }
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

void tw_ssh_deinit(struct tw_ssh *ssh) {
    reap_within(ssh, 0);
    if (ssh->pid > 0) /* on which it restores the terminal and ends its ProxyCommand */
        kill(ssh->pid, SIGHUP);
    reap_within(ssh, EXIT_PATIENCE_MS);
    if (ssh->pid > 0 && kill(ssh->pid, SIGKILL) == 0)
        TEMP_FAILURE_RETRY(waitpid(ssh->pid, NULL, 0));
    tw_close_slot(&ssh->stderr_fd);
    *ssh = TW_SSH_INIT;
}

/* Appends the end of what it wrote, indented, a line at a time. */
static void quote_stderr(const struct tw_ssh *ssh, struct tw_bytes *out) {
    char text[QUOTED_BYTES + 1] = "";
    const off_t from = TW_MAX(lseek(ssh->stderr_fd, 0, SEEK_CUR), QUOTED_BYTES) - QUOTED_BYTES;
    if (pread(ssh->stderr_fd, text, QUOTED_BYTES, from) < 0)
        return;
    for (char *rest, *line = strtok_r(text, "\r\n", &rest); line;
         line = strtok_r(NULL, "\r\n", &rest)) {
        tw_bytes_printf(out, "\n  ");
        tw_text_append_printable(out, tw_span_of_text(line));
    }
}

int tw_ssh_explain(struct tw_ssh *ssh, const struct tw_route *route, bool was_up,
                   struct tw_error *error) {
    const int status = reap_within(ssh, EXIT_PATIENCE_MS);
    TW_AUTO_BYTES struct tw_bytes words = {0};
    quote_stderr(ssh, &words);
    const char *remedy =
        was_up                        ? "check the network, and the daemon's log"
        : status == STATUS_NOT_FOUND  ? "it takes ssh here, and tracewire in the PATH there"
        : status == STATUS_SSH_FAILED ? "check that ssh alone can log in there"
                                      : "check that 'tracewire status' works there";
    return tw_error_set(error, was_up ? -ECONNRESET : -ECONNREFUSED,
                        "%s the daemon on %s through ssh; %s%s%.*s",
                        was_up ? "lost the connection to" : "cannot reach", route->peer.host,
                        remedy, words.size ? ":" : "", TW_SPAN_FORMAT(tw_bytes_span(&words)));
}
