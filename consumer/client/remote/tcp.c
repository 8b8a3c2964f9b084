#include "consumer/client/remote/tcp.h"

#include <poll.h>
#include <string.h>
#include <sys/epoll.h>

#include "common/base/clock.h"

enum {
    TURN_MS = 1500, /* for an address that has others after it; this sees one SYN sent again */
};

struct tw_tcp_dial tw_tcp_dial_of(int poll_fd) {
    return (struct tw_tcp_dial){.poll_fd = poll_fd, .fd = -1};
}

static int take_attempt(struct tw_tcp_dial *dial) {
    if (dial->fd >= 0)
        epoll_ctl(dial->poll_fd, EPOLL_CTL_DEL, dial->fd, NULL);
    return tw_take_fd(&dial->fd);
}

static void drop_attempt(struct tw_tcp_dial *dial) {
    int fd = take_attempt(dial);
    tw_close_slot(&fd);
}

void tw_tcp_dial_deinit(struct tw_tcp_dial *dial) {
    drop_attempt(dial);
    if (dial->addresses)
        freeaddrinfo(dial->addresses);
    dial->addresses = NULL;
}

static int begin_attempt(struct tw_tcp_dial *dial) {
    const struct addrinfo *address = dial->next;
    dial->next = address->ai_next;
    dial->move_on_at_ms = dial->next ? tw_monotonic_ms() + TURN_MS : UINT64_MAX;
    dial->fd = tw_tcp_connect(address);
    if (dial->fd < 0)
        return dial->fd == -EAGAIN ? -EADDRNOTAVAIL : dial->fd;
    struct epoll_event event = {.events = EPOLLOUT};
    return epoll_ctl(dial->poll_fd, EPOLL_CTL_ADD, dial->fd, &event) < 0 ? -errno : -EAGAIN;
}

static int check_attempt(const struct tw_tcp_dial *dial) {
    if (poll(&(struct pollfd){.fd = dial->fd, .events = POLLOUT}, 1, 0) <= 0)
        return tw_monotonic_ms() < dial->move_on_at_ms ? -EAGAIN : -ETIMEDOUT;
    return tw_tcp_outcome(dial->fd);
}

int tw_tcp_dial_step(struct tw_tcp_dial *dial, const struct tw_route *route,
                     struct tw_error *error) {
    if (!dial->addresses) {
        if (tw_host_port_resolve(&route->peer, &dial->addresses, error) < 0)
            return error->code = -ECONNREFUSED; /* an outage takes name servers with it */
        dial->next = dial->addresses;
    }
    int rc = dial->fd >= 0 ? check_attempt(dial) : begin_attempt(dial);
    while (rc < 0 && rc != -EAGAIN && dial->next) {
        drop_attempt(dial);
        rc = begin_attempt(dial);
    }
    if (rc == 0)
        return take_attempt(dial);
    if (rc == -EAGAIN)
        return rc;
    drop_attempt(dial);
    return tw_error_set(error, -ECONNREFUSED, "cannot connect to port %u of %s: %s; %s",
                        route->peer.port, route->peer.host, strerror(-rc),
                        route->kind == TW_ROUTE_TLS
                            ? "check that tracewired runs there with --listen on that port, and "
                              "that no firewall is in between"
                            : "check that the port is forwarded");
}
