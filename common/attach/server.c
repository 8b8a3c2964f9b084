#include "common/attach/server.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "common/base/clock.h"

#define INITIAL_USER_NAMESPACE 0xEFFFFFFDU /* its inode, which the kernel fixes */
#define UPDATE_CLIENT "; use the tracewire command that came with the program's library"

enum {
    BACKLOG = 8,
    CLIENT_MS = 1000,
    MAX_PASSED = 2,
    DEFAULT_OVERFLOW_UID = 65534,
};

/* The host may close any descriptor and reuse its number, so each is known by its inode. */
struct held {
    int fd;
    dev_t device;
    ino_t inode;
};

struct visit {
    struct tw_attach_server *server;
    struct held client, passed[MAX_PASSED];
    size_t n_passed;
    bool has_lost_descriptors;
    uid_t uid, sender_uid;
    size_t n_bytes; /* as sent, which may be more than was kept */
    struct {
        struct tw_attach_header header;
        char body[TW_ATTACH_MAX_PATH_BYTES + TW_ATTACH_MAX_DATA_BYTES];
    } message;
};

/* ---- Descriptors ---- */

static void tell_owner(const struct visit *visit, int fd, bool is_held) {
    const struct tw_attach_handler *handler = &visit->server->handler;
    if (handler->hold && fd >= 0)
        handler->hold(handler->user, fd, is_held);
}

/* A host that has closed a standard stream may still print to it. */
static int avoid_streams(int fd) {
    if (fd < 0 || fd > STDERR_FILENO)
        return fd;
    const int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(fd);
    return moved;
}

static struct held hold(const struct visit *visit, int fd) {
    struct stat status;
    if (fstat(fd, &status) < 0)
        return (struct held){.fd = -1};
    tell_owner(visit, fd, true);
    return (struct held){fd, status.st_dev, status.st_ino};
}

/* The number if it is still ours, else -1. */
static int check(const struct held *held) {
    struct stat status;
    const bool is_ours = fstat(held->fd, &status) == 0 && status.st_dev == held->device &&
                         status.st_ino == held->inode;
    return is_ours ? held->fd : -1;
}

static void release(const struct visit *visit, struct held *held, bool should_close) {
    tell_owner(visit, held->fd, false);
    if (should_close && check(held) >= 0)
        close(held->fd);
    held->fd = -1;
}

/* ---- Who may ask ---- */

static uid_t overflow_uid(void) {
    char text[16] = {0};
    TW_AUTO_CLOSE int fd = open("/proc/sys/kernel/overflowuid", O_RDONLY | O_CLOEXEC);
    return read(fd, text, sizeof text - 1) > 0 ? (uid_t)strtoul(text, NULL, 10)
                                               : DEFAULT_OVERFLOW_UID;
}

/* A user namespace shows every user that it does not map as one and the same. */
static bool may_be_unmapped(uid_t uid) {
    struct stat status;
    return uid == overflow_uid() &&
           (stat("/proc/self/ns/user", &status) < 0 || status.st_ino != INITIAL_USER_NAMESPACE);
}

/* As with ptrace, a process that has or had more rights than its user is for root alone. */
static bool is_trusted(uid_t uid) {
    return uid == 0 || (uid == getuid() && uid == geteuid() && !getauxval(AT_SECURE) &&
                        prctl(PR_GET_DUMPABLE) == 1 && !may_be_unmapped(uid));
}

static int refuse_user(uid_t uid, struct tw_error *error) {
    return tw_error_set(error, -EPERM,
                        "uid %u may not attach to this process of uid %u; run as root, or as that "
                        "user if the process is dumpable and not set-uid",
                        uid, geteuid());
}

/* ---- Reading a request ---- */

static void take_control(struct visit *visit, const struct cmsghdr *control) {
    if (control->cmsg_type == SCM_CREDENTIALS) {
        struct ucred sender;
        memcpy(&sender, CMSG_DATA(control), sizeof sender);
        visit->sender_uid = sender.uid;
    }
    if (control->cmsg_type != SCM_RIGHTS)
        return;
    for (size_t at = 0; CMSG_LEN(at) < control->cmsg_len; at += sizeof(int)) {
        int fd;
        memcpy(&fd, CMSG_DATA(control) + at, sizeof fd);
        if (visit->n_passed == MAX_PASSED)
            tw_close_slot(&fd);
        else
            visit->passed[visit->n_passed++] = hold(visit, fd = avoid_streams(fd));
        visit->has_lost_descriptors |= fd < 0;
    }
}

/* A request is one message, so a client cannot gain time by sending it in pieces. */
static int receive(struct visit *visit, struct tw_error *error) {
    const uint64_t deadline_ms = tw_monotonic_ms() + CLIENT_MS;
    struct pollfd watched = {.fd = visit->client.fd, .events = POLLIN};
    for (uint64_t now_ms; (now_ms = tw_monotonic_ms()) < deadline_ms;)
        if (poll(&watched, 1, (int)(deadline_ms - now_ms)) >= 0 || errno != EINTR)
            break;

    union {
        struct cmsghdr aligned;
        char bytes[CMSG_SPACE(sizeof(struct ucred)) + CMSG_SPACE(MAX_PASSED * sizeof(int))];
    } control;
    struct iovec piece = {&visit->message, sizeof visit->message};
    struct msghdr message = {.msg_iov = &piece,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    const ssize_t n_bytes =
        recvmsg(check(&visit->client), &message, MSG_DONTWAIT | MSG_TRUNC | MSG_CMSG_CLOEXEC);
    if (n_bytes < 0)
        return tw_error_set(error, -ETIMEDOUT,
                            "no request came within %d ms; send it straight after connecting",
                            CLIENT_MS);
    visit->n_bytes = (size_t)n_bytes;
    visit->has_lost_descriptors = message.msg_flags & MSG_CTRUNC;
    for (struct cmsghdr *each = CMSG_FIRSTHDR(&message); each; each = CMSG_NXTHDR(&message, each))
        take_control(visit, each);
    return watched.revents & POLLHUP ? tw_error_set(error, -EPIPE, "the client has given up") : 0;
}

/* Strangers are turned away unheard. Root of an outer user namespace looks like any unmapped user,
 * so it sends its request in a trusted user's name, which the kernel allows only to a process that
 * could become that user. */
static int admit(struct visit *visit, struct tw_error *error) {
    struct ucred peer = {.uid = (uid_t)-1};
    getsockopt(visit->client.fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    visit->uid = peer.uid;
    if (is_trusted(peer.uid))
        return receive(visit, error);
    if (!may_be_unmapped(peer.uid))
        return refuse_user(peer.uid, error);
    setsockopt(visit->client.fd, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int));
    const int rc = receive(visit, error);
    visit->uid = visit->sender_uid;
    return rc < 0 || is_trusted(visit->uid) ? rc : refuse_user(peer.uid, error);
}

/* What is wrong with the fields of a request of a known type, or NULL. */
static const char *find_fault(const struct visit *visit) {
    const struct tw_attach_header *header = &visit->message.header;
    const char *path = visit->message.body;
    if (sizeof *header + (uint64_t)header->path_bytes + header->data_bytes != visit->n_bytes)
        return "its lengths do not add up";
    if (header->flags & ~(uint32_t)(TW_ATTACH_HAS_LIBRARY_FD | TW_ATTACH_HAS_PROFILER_FD))
        return "it has unknown flags";
    if (visit->n_passed != (header->flags & 1) + (header->flags >> 1))
        return "its descriptors do not match its flags";
    if (header->type != TW_ATTACH_ATTACH)
        return header->flags | header->timeout_ms | header->path_bytes | header->data_bytes
                   ? "its type takes no arguments"
                   : NULL;
    if (header->path_bytes > TW_ATTACH_MAX_PATH_BYTES ||
        header->data_bytes > TW_ATTACH_MAX_DATA_BYTES)
        return "its path or data is too long";
    if (strnlen(path, header->path_bytes) + 1 != header->path_bytes)
        return "its path does not end at its only NUL";
    if (!(header->flags & TW_ATTACH_HAS_LIBRARY_FD) && path[0] != '/')
        return "its path is not absolute";
    if (header->timeout_ms == 0 || header->timeout_ms > TW_ATTACH_MAX_TIMEOUT_MS)
        return "its time-out is out of range";
    return NULL;
}

static int refuse_malformed(const char *fault, struct tw_error *error) {
    return tw_error_set(error, -EBADMSG, "the request is malformed: %s" UPDATE_CLIENT, fault);
}

static int verify(const struct visit *visit, struct tw_error *error) {
    const struct tw_attach_header *header = &visit->message.header;
    if (visit->n_bytes > sizeof visit->message)
        return tw_error_set(error, -EMSGSIZE,
                            "the request has %zu bytes, and the limit is %zu; send less data",
                            visit->n_bytes, sizeof visit->message);
    if (visit->n_bytes < offsetof(struct tw_attach_header, size_bytes) ||
        header->magic != TW_ATTACH_MAGIC)
        return refuse_malformed("it lacks the magic number or the version", error);
    const bool has_header = visit->n_bytes >= sizeof *header;
    if (header->version != TW_ATTACH_VERSION &&
        !(has_header && header->type == TW_ATTACH_GET_VERSION))
        return tw_error_set(error, -EPROTONOSUPPORT,
                            "the client speaks attach version %u and the process version "
                            "%d" UPDATE_CLIENT,
                            header->version, TW_ATTACH_VERSION);
    if (!has_header || header->size_bytes != visit->n_bytes)
        return refuse_malformed("it is truncated, or longer than it says", error);
    if (header->type < TW_ATTACH_GET_VERSION || header->type > TW_ATTACH_DETACH)
        return tw_error_set(error, -EOPNOTSUPP, "request type %u is unknown" UPDATE_CLIENT,
                            header->type);
    if (visit->has_lost_descriptors)
        return tw_error_set(error, -EMFILE,
                            "the process could not take the request's descriptors; pass two at "
                            "most, or raise its limit on open files");
    const char *fault = find_fault(visit);
    return fault ? refuse_malformed(fault, error) : 0;
}

/* ---- Answering ---- */

static int attach(struct visit *visit, struct tw_error *error) {
    struct tw_attach_server *server = visit->server;
    const struct tw_attach_header *header = &visit->message.header;
    const bool has_library = header->flags & TW_ATTACH_HAS_LIBRARY_FD;
    struct held *library = &visit->passed[!has_library], *profiler = &visit->passed[has_library];
    struct tw_attach_request request = {.library = visit->message.body,
                                        .library_fd = library->fd,
                                        .profiler_fd = profiler->fd,
                                        .data = visit->message.body + header->path_bytes,
                                        .data_bytes = header->data_bytes,
                                        .timeout_ms = header->timeout_ms,
                                        .client_uid = visit->uid};
    const int rc = server->handler.attach(server->handler.user, &request, error);
    release(visit, library, request.library_fd >= 0);
    release(visit, profiler, request.profiler_fd >= 0);
    const enum tw_attach_status outcome = rc < 0 ? TW_ATTACH_FAILED : TW_ATTACH_SUCCEEDED;
    server->status = TW_MAX(server->status, outcome);
    return rc;
}

/* The socket has carried nothing this way, so the reply fits without waiting. */
static void reply(const struct visit *visit, int code, const char *text) {
    struct tw_attach_reply answer = {TW_ATTACH_MAGIC, TW_ATTACH_VERSION, code,
                                     visit->server->status, ""};
    const size_t length = code < 0 ? strnlen(text, sizeof answer.message - 1) : 0;
    memcpy(answer.message, text, length);
    const int fd = check(&visit->client);
    /* Closing on an unread request would show the client a reset before the reply. */
    shutdown(fd, SHUT_RD);
    recv(fd, NULL, 0, MSG_DONTWAIT);
    send(fd, &answer, offsetof(struct tw_attach_reply, message) + length + 1,
         MSG_DONTWAIT | MSG_NOSIGNAL);
}

int tw_attach_answer(struct tw_attach_server *server, int client) {
    struct visit visit = {.server = server, .sender_uid = (uid_t)-1};
    visit.passed[0].fd = visit.passed[1].fd = -1;
    visit.client = hold(&visit, client);
    struct tw_error error = {0};
    int rc = admit(&visit, &error);
    if (rc == 0)
        rc = verify(&visit, &error);
    const uint32_t type = rc == 0 ? visit.message.header.type : 0;
    if (type == TW_ATTACH_ATTACH)
        rc = attach(&visit, &error);
    else if (type == TW_ATTACH_DETACH)
        rc = server->handler.detach(server->handler.user, &error);
    for (size_t i = 0; i < MAX_PASSED; i++)
        release(&visit, &visit.passed[i], true);
    reply(&visit, TW_MIN(rc, 0), error.text);
    release(&visit, &visit.client, true);
    return rc < 0 ? 0 : (int)type;
}

int tw_attach_accept(int listener) {
    const int fd = avoid_streams(accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK));
    return fd < 0 ? -errno : fd;
}

int tw_attach_serve(struct tw_attach_server *server, int listener) {
    const int client = tw_attach_accept(listener);
    if (client < 0)
        return client == -EAGAIN ? 0 : client;
    return tw_attach_answer(server, client);
}

int tw_attach_listen(enum tw_attach_door door) {
    struct stat status;
    struct sockaddr_un address;
    const socklen_t length = tw_attach_address(
        &address, door, stat("/proc/self/ns/pid", &status) == 0 ? status.st_ino : 0, getpid());
    TW_AUTO_CLOSE int fd =
        avoid_streams(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, length) < 0 || listen(fd, BACKLOG) < 0)
        return -errno;
    return tw_take_fd(&fd);
}
