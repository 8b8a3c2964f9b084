#include "common/ipc/network.h"

#include <netinet/tcp.h>
#include <stdio.h>

#include "common/text/text.h"

enum {
    FIRST_PROBE_S = 15,
    PROBE_PERIOD_S = 5,
    GIVE_UP_MS = 60000,
};

#define QUOTED(value) tw_printable(tw_span_of_text(value)).text

int tw_host_port_parse(struct tw_host_port *out, const char *text, struct tw_error *error) {
    const char *colon = strrchr(text, ':'), *port = colon ? colon + 1 : "";
    if (!*port || port[strspn(port, "0123456789")] || strtoul(port, NULL, 10) > UINT16_MAX)
        return tw_error_set(error, -EINVAL,
                            "'%s' does not end in a port from 0 to 65535; write HOST:PORT, such "
                            "as 127.0.0.1:7400 or [::1]:7400",
                            QUOTED(text));
    struct tw_span host = tw_span_of(text, (size_t)(colon - text));
    if (text[0] == '[' && colon[-1] == ']')
        host = tw_span_of(text + 1, host.size - 2);
    else if (strcspn(text, ":/[]") < host.size)
        return tw_error_set(error, -EINVAL,
                            "'%s' is not HOST:PORT; write no scheme, and put an IPv6 address in "
                            "brackets, such as [::1]:7400",
                            QUOTED(text));
    if (host.size == 0 || host.size >= sizeof out->host)
        return tw_error_set(error, -EINVAL,
                            "'%s' names no host; write one before the port, such as 127.0.0.1",
                            QUOTED(text));
    *out = (struct tw_host_port){.port = (uint16_t)strtoul(port, NULL, 10)};
    memcpy(out->host, host.data, host.size);
    return 0;
}

int tw_host_port_resolve(const struct tw_host_port *where, struct addrinfo **list,
                         struct tw_error *error) {
    char port[sizeof "65535"];
    snprintf(port, sizeof port, "%u", where->port);
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    const int rc = getaddrinfo(where->host, port, &hints, list);
    if (rc == 0)
        return 0;
    return tw_error_set(error, -EHOSTUNREACH,
                        "cannot find the host '%s': %s; check its spelling, or give its address",
                        QUOTED(where->host), rc == EAI_SYSTEM ? strerror(errno) : gai_strerror(rc));
}

static void set_option(int fd, int level, int name, int value) {
    setsockopt(fd, level, name, &value, sizeof value);
}

void tw_tcp_tune(int fd) {
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, true);
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, true);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, FIRST_PROBE_S);
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, PROBE_PERIOD_S);
    set_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, GIVE_UP_MS);
}

int tw_tcp_connect(const struct addrinfo *address) {
    TW_AUTO_CLOSE int fd =
        socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -errno;
    tw_tcp_tune(fd);
    if (connect(fd, address->ai_addr, address->ai_addrlen) < 0 && errno != EINPROGRESS)
        return -errno;
    return tw_take_fd(&fd);
}

int tw_tcp_outcome(int fd) {
    int code;
    socklen_t size = sizeof code;
    return getsockopt(fd, SOL_SOCKET, SO_ERROR, &code, &size) < 0 ? -errno : -code;
}

static struct tw_tcp_name name_of(int fd, bool is_peer) {
    struct sockaddr_storage storage = {0};
    struct sockaddr *address = (struct sockaddr *)&storage;
    socklen_t size = sizeof storage;
    char host[55], port[sizeof "65535"];
    if ((is_peer ? getpeername(fd, address, &size) : getsockname(fd, address, &size)) < 0 ||
        getnameinfo(address, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return (struct tw_tcp_name){"unknown", strlen("unknown")};
    struct tw_tcp_name name;
    snprintf(name.text, sizeof name.text, storage.ss_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host,
             port);
    name.host_length = strlen(name.text) - strlen(port) - 1;
    return name;
}

struct tw_tcp_name tw_tcp_peer_name(int fd) {
    return name_of(fd, true);
}

struct tw_tcp_name tw_tcp_own_name(int fd) {
    return name_of(fd, false);
}
