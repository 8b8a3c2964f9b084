#include "common/ipc/socket.h"

#include <errno.h>

#include "common/base/util.h"

static const char *find_name(const char *variable, const char *in_run, const char *in_tmp) {
    const char *name = secure_getenv(variable);
    if (name)
        return name;
    return access("/run/perfetto/", X_OK) == 0 ? in_run : in_tmp;
}

const char *tw_producer_socket_name(void) {
    return find_name(TW_PRODUCER_SOCKET_VARIABLE, "/run/perfetto/traced-producer.sock",
                     "/tmp/perfetto-producer");
}

const char *tw_consumer_socket_name(void) {
    return find_name(TW_CONSUMER_SOCKET_VARIABLE, "/run/perfetto/traced-consumer.sock",
                     "/tmp/perfetto-consumer");
}

static bool ends_in_port(const char *name) {
    const char *colon = strrchr(name, ':');
    return colon && colon[1] && colon[1 + strspn(colon + 1, "0123456789")] == '\0';
}

int tw_address_parse(struct tw_address *address, const char *name) {
    const size_t length = strlen(name);
    const bool is_abstract = name[0] == '@';
    if (length == 0)
        return -EINVAL;
    if (!is_abstract && ends_in_port(name))
        return -EAFNOSUPPORT;
    if (length >= sizeof address->un.sun_path)
        return -ENAMETOOLONG;
    *address = (struct tw_address){
        .un.sun_family = AF_UNIX,
        .size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length + !is_abstract),
    };
    memcpy(address->un.sun_path, name, length);
    if (is_abstract)
        address->un.sun_path[0] = '\0';
    return 0;
}

const char *tw_address_problem(int code) {
    switch (code) {
    case -EAFNOSUPPORT:
        return "it is a network address; use a path or an @name";
    case -ENAMETOOLONG:
        return "it is longer than 107 bytes; use a shorter path";
    default:
        return "it is empty; unset the variable, or set it to a path";
    }
}

int tw_socket_connect(const struct tw_address *address) {
    TW_AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, (const struct sockaddr *)&address->un, address->size) < 0)
        return -errno;
    return tw_take_fd(&fd);
}

union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

ssize_t tw_socket_send(int socket_fd, struct tw_span data, int passed_fd) {
    struct iovec piece = {(void *)data.data, data.size};
    struct msghdr message = {.msg_iov = &piece, .msg_iovlen = 1};
    union control control = {.bytes = {0}};
    if (passed_fd >= 0) {
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        control.header.cmsg_len = CMSG_LEN(sizeof passed_fd);
        memcpy(CMSG_DATA(&control.header), &passed_fd, sizeof passed_fd);
        message.msg_control = &control;
        message.msg_controllen = sizeof control;
    }
    const ssize_t sent = sendmsg(socket_fd, &message, MSG_NOSIGNAL | MSG_DONTWAIT);
    return sent < 0 ? -errno : sent;
}

ssize_t tw_socket_receive(int socket_fd, void *buffer, size_t capacity, int *passed_fd) {
    struct iovec piece = {buffer, capacity};
    struct msghdr message = {.msg_iov = &piece, .msg_iovlen = 1};
    union control control;
    if (passed_fd) {
        *passed_fd = -1;
        message.msg_control = &control;
        /* Without the padding there is room for exactly one; the kernel closes any others. */
        message.msg_controllen = CMSG_LEN(sizeof *passed_fd);
    }
    const ssize_t received = recvmsg(socket_fd, &message, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);
    if (received < 0)
        return -errno;
    const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (passed_fd && header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS)
        memcpy(passed_fd, CMSG_DATA(header), sizeof *passed_fd);
    return received;
}
