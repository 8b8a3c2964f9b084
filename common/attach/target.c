#include "common/attach/target.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "common/ipc/socket.h"

struct path {
    char text[64];
};

static struct path path_of(pid_t pid, const char *file) {
    struct path path;
    snprintf(path.text, sizeof path.text, "/proc/%d/%s", (int)pid, file);
    return path;
}

/* 0, with errno set, if it cannot be read. */
static uint64_t inode_of(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 ? status.st_ino : 0;
}

static void read_status(struct tw_attach_target *target, const char *line) {
    const char *first = strchr(line, '\t'), *last = strrchr(line, '\t');
    if (first && strncmp(line, "NStgid:", 7) == 0) {
        target->pid = (pid_t)strtol(first, NULL, 10);
        target->inner_pid = (pid_t)strtol(last, NULL, 10);
    } else if (first && strncmp(line, "Uid:", 4) == 0) {
        target->trusted_uid = (uid_t)strtoul(first, NULL, 10);
    }
}

static void read_uid_map(struct tw_attach_target *target, const char *line) {
    char *rest;
    if (strtoul(line, &rest, 10) == 0)
        target->trusted_uid = (uid_t)strtoul(rest, NULL, 10);
}

static void read_lines(struct tw_attach_target *target, const char *name,
                       void (*read_line)(struct tw_attach_target *, const char *)) {
    FILE *file = fopen(path_of(target->pid, name).text, "re");
    if (!file)
        return;
    TW_AUTO_FREE char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, file) > 0;)
        read_line(target, line);
    fclose(file);
}

int tw_attach_target_find(struct tw_attach_target *target, pid_t pid, struct tw_error *error) {
    *target = (struct tw_attach_target){
        .pid = pid, .inner_pid = pid, .pid_namespace = inode_of(path_of(pid, "ns/pid").text)};
    if (target->pid_namespace == 0 && (errno == EACCES || errno == EPERM))
        return tw_error_set(error, -EPERM,
                            "process %d is another user's, or is not dumpable; run as its user or "
                            "as root",
                            (int)pid);
    const uint64_t network = inode_of(path_of(pid, "ns/net").text);
    if (target->pid_namespace == 0 || network == 0)
        return tw_error_set(error, -ESRCH, "there is no running process %d; check the pid with ps",
                            (int)pid);
    target->has_other_network = network != inode_of("/proc/thread-self/ns/net");
    target->has_other_users =
        inode_of(path_of(pid, "ns/user").text) != inode_of("/proc/self/ns/user");
    read_lines(target, "status", read_status);
    if (target->has_other_users)
        read_lines(target, "uid_map", read_uid_map);
    return 0;
}

static int new_socket(void) {
    const int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    return fd < 0 ? -errno : fd;
}

/* In a child, since there may be no way back. The owner of a rootless container has the right to
 * enter its network only from inside its user namespace. */
static _Noreturn void send_socket_from(int network, int users, int parent) {
    const bool is_inside = setns(network, CLONE_NEWNET) == 0 ||
                           (setns(users, CLONE_NEWUSER) == 0 && setns(network, CLONE_NEWNET) == 0);
    tw_socket_send(parent, tw_span_of("", 1), is_inside ? new_socket() : -1);
    _exit(0);
}

static int new_socket_beside(pid_t pid) {
    TW_AUTO_CLOSE int network = open(path_of(pid, "ns/net").text, O_RDONLY | O_CLOEXEC);
    TW_AUTO_CLOSE int users = open(path_of(pid, "ns/user").text, O_RDONLY | O_CLOEXEC);
    int pair[2];
    if (network < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return -errno;
    TW_AUTO_CLOSE int ours = pair[0];
    TW_AUTO_CLOSE int theirs = pair[1];
    const pid_t child = fork();
    if (child < 0)
        return -errno;
    if (child == 0)
        send_socket_from(network, users, theirs);
    TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    char byte;
    int fd;
    tw_socket_receive(ours, &byte, 1, &fd);
    return fd < 0 ? -EPERM : fd;
}

int tw_attach_target_socket(const struct tw_attach_target *target, struct tw_error *error) {
    const int fd = target->has_other_network ? new_socket_beside(target->pid) : new_socket();
    if (fd == -EPERM)
        return tw_error_set(error, fd,
                            "cannot enter the network namespace of process %d; run as root with "
                            "CAP_SYS_ADMIN, or from inside its container",
                            (int)target->pid);
    if (fd < 0)
        return tw_error_set(error, fd, "cannot make a socket: %s; check this process's limits",
                            strerror(-fd));
    return fd;
}
