#include "common/base/process.h"

#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>

#include "common/base/util.h"

/* libuv aborts if one of its own descriptors gets a number below 3. */
void tw_process_prepare(void) {
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            exit(EXIT_FAILURE);
    signal(SIGPIPE, SIG_IGN);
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
        warn("cannot go to the background");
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
        warn("cannot tell descriptor %d that all is ready", fd);
    close(fd);
}

void tw_process_announce_ready(const char *variable, int parent_fd) {
    notify(tw_descriptor_from(variable));
    if (parent_fd < 0)
        return;
    TW_AUTO_CLOSE int null = open("/dev/null", O_RDWR);
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        dup2(null, fd);
    notify(parent_fd);
}
