#include "common/system/process.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>

#include "common/ipc/socket.h"
#include "common/system/folders.h"
#include "common/system/log.h"

/* libuv aborts if one of its own descriptors gets a number below 3. */
void tw_process_prepare(void) {
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            exit(EXIT_FAILURE);
    signal(SIGPIPE, SIG_IGN);
    tw_log_init();
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

int tw_descriptor_from(const char *variable) {
    const char *text = getenv(variable);
    char *end = NULL;
    const long fd = text ? strtol(text, &end, 10) : -1;
    return fd >= 0 && fd <= INT_MAX && end > text && *end == '\0' ? (int)fd : -1;
}

int tw_process_fork_to_background(void) {
    int ready[2];
    const pid_t child = pipe2(ready, O_CLOEXEC) == 0 ? fork() : -1;
    if (child < 0) {
        tw_log_line(TW_LOG_ERROR, "cannot go to the background: %s", strerror(errno));
        exit(EXIT_FAILURE);
    }
    close(ready[child == 0 ? 0 : 1]);
    if (child == 0) {
        setsid();
        return ready[1];
    }
    if (read(ready[0], &(char){0}, 1) != 1)
        exit(EXIT_FAILURE);
    printf("%d\n", child);
    exit(EXIT_SUCCESS);
}

static void notify(int fd) {
    if (fd < 0)
        return;
    if (write(fd, "1", 1) < 0)
        tw_log_line(TW_LOG_WARNING, "cannot tell descriptor %d that all is ready: %s", fd,
                    strerror(errno));
    close(fd);
}

static int send_datagram(const char *name, const char *text) {
    struct tw_address address;
    const int rc = tw_address_parse(&address, name);
    if (rc < 0)
        return rc;
    TW_AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || sendto(fd, text, strlen(text), MSG_NOSIGNAL, (const struct sockaddr *)&address.un,
                         address.size) < 0)
        return -errno;
    return 0;
}

void tw_process_notify_manager(const char *state) {
    const char *name = tw_nonempty_variable("NOTIFY_SOCKET");
    const int rc = name ? send_datagram(name, state) : 0;
    if (rc < 0)
        tw_log_line(TW_LOG_WARNING, "cannot send %s to %s: %s; correct or unset NOTIFY_SOCKET",
                    state, name, strerror(-rc));
}

void tw_process_announce_ready(const char *variable, int parent_fd) {
    tw_process_notify_manager("READY=1");
    notify(tw_descriptor_from(variable));
    if (parent_fd < 0)
        return;
    TW_AUTO_CLOSE int null = open("/dev/null", O_RDWR);
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        dup2(null, fd);
    notify(parent_fd);
}
