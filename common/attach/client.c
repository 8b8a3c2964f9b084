#include "common/attach/client.h"

#include <poll.h>
#include <string.h>

#include "common/attach/target.h"
#include "common/base/clock.h"

enum {
    MAX_ERRNO = 4095,
    GRACE_MS = 250, /* so that the server's own account of a time-out can arrive */
};

struct call {
    struct tw_attach_target target;
    struct tw_attach_header header;
    const struct tw_attach_args *args;
    struct tw_attach_reply reply;
};

static int fail_for_silence(pid_t pid, uint32_t timeout_ms, struct tw_error *error) {
    return tw_error_set(error, -ETIMEDOUT,
                        "process %d did not answer within %u ms; see whether it is stopped or "
                        "still loading a profiler, and try again",
                        (int)pid, timeout_ms);
}

static int connect_to(int fd, const struct tw_attach_target *target, enum tw_attach_door door,
                      uint64_t pid_namespace) {
    struct sockaddr_un address;
    const socklen_t length = tw_attach_address(&address, door, pid_namespace, target->inner_pid);
    if (TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, length)) < 0)
        return -errno;
    struct ucred owner = {0};
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &owner, &(socklen_t){sizeof owner});
    if (owner.pid == target->pid)
        return 0;
    /* The name without a namespace may well be a namesake's in another container. */
    return pid_namespace ? -EADDRINUSE : -ECONNREFUSED;
}

static int open_door(struct tw_attach_target *target, pid_t pid, enum tw_attach_door door,
                     uint32_t timeout_ms, struct tw_error *error) {
    int rc = tw_attach_target_find(target, pid, error);
    if (rc < 0)
        return rc;
    TW_AUTO_CLOSE int fd = tw_attach_target_socket(target, error);
    if (fd < 0)
        return fd;
    /* The extra microsecond keeps zero from meaning for ever. */
    const struct timeval limit = {timeout_ms / 1000, (suseconds_t)(timeout_ms % 1000) * 1000 + 1};
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
    rc = connect_to(fd, target, door, target->pid_namespace);
    if (rc == -ECONNREFUSED)
        rc = connect_to(fd, target, door, 0);
    switch (rc) {
    case 0:
        return tw_take_fd(&fd);
    case -EAGAIN:
        return fail_for_silence(pid, timeout_ms, error);
    case -EADDRINUSE:
        return tw_error_set(error, rc,
                            "another process holds the attach socket of process %d, so nothing "
                            "was sent; find it with `ss -xlp | grep tracewire-` and end it",
                            (int)pid);
    case -ECONNREFUSED:
        return tw_error_set(error, rc, "process %d %s", (int)pid,
                            door == TW_ATTACH_DOOR_AGENT
                                ? "has no agent; load one with `tracewire attach`"
                                : "has no attach server listening; if it links libtracewire, "
                                  "start it with TRACEWIRE_ATTACH=always");
    default:
        return tw_error_set(error, rc, "cannot connect to process %d: %s; check security policies",
                            (int)pid, strerror(-rc));
    }
}

int tw_attach_connect(pid_t pid, enum tw_attach_door door, uint32_t timeout_ms,
                      struct tw_error *error) {
    struct tw_attach_target target;
    return open_door(&target, pid, door, timeout_ms, error);
}

static void add_control(struct msghdr *message, int type, const void *data, size_t size) {
    struct cmsghdr *control = (void *)((char *)message->msg_control + message->msg_controllen);
    *control =
        (struct cmsghdr){.cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = type};
    memcpy(CMSG_DATA(control), data, size);
    message->msg_controllen += CMSG_SPACE(size);
}

/* A target in a user namespace cannot tell our root from a stranger, so root speaks `in_name` of a
 * user whom the target trusts. */
static int send_request(int fd, const struct call *call, bool in_name) {
    const struct tw_attach_args *args = call->args;
    struct iovec pieces[] = {{(void *)&call->header, sizeof call->header},
                             {(void *)args->library, call->header.path_bytes},
                             {(void *)args->data, call->header.data_bytes}};
    int passed[2];
    size_t n_passed = 0;
    if (call->header.flags & TW_ATTACH_HAS_LIBRARY_FD)
        passed[n_passed++] = args->library_fd;
    if (call->header.flags & TW_ATTACH_HAS_PROFILER_FD)
        passed[n_passed++] = args->profiler_fd;
    const struct ucred name = {getpid(), call->target.trusted_uid, getgid()};

    union {
        char bytes[CMSG_SPACE(sizeof passed) + CMSG_SPACE(sizeof name)];
        struct cmsghdr aligned;
    } control = {{0}};
    struct msghdr message = {
        .msg_iov = pieces, .msg_iovlen = TW_COUNT(pieces), .msg_control = &control};
    if (n_passed > 0)
        add_control(&message, SCM_RIGHTS, passed, n_passed * sizeof *passed);
    if (in_name)
        add_control(&message, SCM_CREDENTIALS, &name, sizeof name);
    return TEMP_FAILURE_RETRY(sendmsg(fd, &message, MSG_NOSIGNAL)) < 0 ? -errno : 0;
}

static bool await_reply(int fd, uint64_t deadline_ms) {
    struct pollfd watched = {.fd = fd, .events = POLLIN};
    for (uint64_t now_ms; (now_ms = tw_monotonic_ms()) < deadline_ms;)
        if (poll(&watched, 1, (int)TW_MIN(deadline_ms - now_ms, (uint64_t)INT32_MAX)) > 0)
            return true;
    return false;
}

/* The target is untrusted, and its words go to a terminal. */
static int read_reply(int fd, struct call *call, struct tw_error *error) {
    struct tw_attach_reply *reply = &call->reply;
    const int pid = call->target.pid;
    const ssize_t n_bytes = recv(fd, reply, sizeof *reply, MSG_DONTWAIT);
    if (n_bytes <= 0)
        return tw_error_set(error, -ECONNRESET,
                            "process %d hung up without an answer; see whether it still runs, and "
                            "try again",
                            pid);
    if (reply->magic == TW_ATTACH_MAGIC && reply->version != TW_ATTACH_VERSION)
        return tw_error_set(error, -EPROTONOSUPPORT,
                            "this client speaks attach version %d and process %d version %u; use "
                            "the tracewire command that came with the program's library",
                            TW_ATTACH_VERSION, pid, reply->version);
    if ((size_t)n_bytes <= offsetof(struct tw_attach_reply, message) ||
        ((const char *)reply)[n_bytes - 1] != '\0' || reply->magic != TW_ATTACH_MAGIC ||
        reply->code > 0 || reply->code < -MAX_ERRNO || reply->status > TW_ATTACH_SUCCEEDED)
        return tw_error_set(error, -EPROTO,
                            "process %d sent a malformed answer; check its libtracewire", pid);
    for (char *at = reply->message; *at; at++)
        if (*at < ' ' || *at > '~')
            *at = '?';
    return reply->code ? tw_error_set(error, reply->code, "process %d: %s", pid, reply->message)
                       : 0;
}

static int make_call(struct call *call, pid_t pid, enum tw_attach_door door,
                     struct tw_error *error) {
    const uint32_t timeout_ms = call->args->timeout_ms;
    const uint64_t deadline_ms = tw_monotonic_ms() + timeout_ms + GRACE_MS;
    TW_AUTO_CLOSE int fd = open_door(&call->target, pid, door, timeout_ms, error);
    if (fd < 0)
        return fd;
    struct tw_attach_header *header = &call->header;
    header->magic = TW_ATTACH_MAGIC;
    header->version = TW_ATTACH_VERSION;
    header->size_bytes = (uint32_t)sizeof *header + header->path_bytes + header->data_bytes;
    int rc = send_request(fd, call, call->target.has_other_users);
    if (rc == -EPERM)
        rc = send_request(fd, call, false);
    /* A server that refuses us unheard has still left its reason. */
    if (rc < 0 && rc != -EPIPE && rc != -ECONNRESET)
        return tw_error_set(error, rc, "cannot send to process %d: %s; try again", (int)pid,
                            strerror(-rc));
    return await_reply(fd, deadline_ms) ? read_reply(fd, call, error)
                                        : fail_for_silence(pid, timeout_ms, error);
}

int tw_attach_get_version(pid_t pid, enum tw_attach_door door, uint32_t timeout_ms,
                          struct tw_attach_info *info, struct tw_error *error) {
    const struct tw_attach_args args = {.timeout_ms = timeout_ms};
    struct call call = {.header.type = TW_ATTACH_GET_VERSION, .args = &args};
    const int rc = make_call(&call, pid, door, error);
    if (info)
        *info = (struct tw_attach_info){call.reply.version, call.reply.status};
    return rc;
}

int tw_attach_attach(pid_t pid, enum tw_attach_door door, const struct tw_attach_args *args,
                     struct tw_error *error) {
    const size_t path_bytes = strlen(args->library) + 1;
    if (args->library_fd < 0 && args->library[0] != '/')
        return tw_error_set(error, -EINVAL, "'%s' is a relative path; give an absolute one",
                            args->library);
    if (path_bytes > TW_ATTACH_MAX_PATH_BYTES || args->data_bytes > TW_ATTACH_MAX_DATA_BYTES)
        return tw_error_set(error, -EMSGSIZE,
                            "a profiler's path may have %d bytes and its data %d; shorten them",
                            TW_ATTACH_MAX_PATH_BYTES - 1, TW_ATTACH_MAX_DATA_BYTES);
    if (args->timeout_ms == 0 || args->timeout_ms > TW_ATTACH_MAX_TIMEOUT_MS)
        return tw_error_set(error, -EINVAL, "the time-out is %u ms; give one from 1 to %d ms",
                            args->timeout_ms, TW_ATTACH_MAX_TIMEOUT_MS);
    struct call call = {
        .header = {.type = TW_ATTACH_ATTACH,
                   .flags = (args->library_fd < 0 ? 0U : TW_ATTACH_HAS_LIBRARY_FD) |
                            (args->profiler_fd < 0 ? 0U : TW_ATTACH_HAS_PROFILER_FD),
                   .timeout_ms = args->timeout_ms,
                   .path_bytes = (uint32_t)path_bytes,
                   .data_bytes = (uint32_t)args->data_bytes},
        .args = args};
    return make_call(&call, pid, door, error);
}

int tw_attach_detach(pid_t pid, enum tw_attach_door door, uint32_t timeout_ms,
                     struct tw_error *error) {
    const struct tw_attach_args args = {.timeout_ms = timeout_ms};
    struct call call = {.header.type = TW_ATTACH_DETACH, .args = &args};
    return make_call(&call, pid, door, error);
}
