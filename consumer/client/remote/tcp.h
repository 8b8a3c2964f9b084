/* A TCP connection in the making, which tries a host's addresses in turn. */
#pragma once

#include <stdint.h>

#include "common/ipc/route.h"

struct tw_tcp_dial {
    struct addrinfo *addresses; /* NULL until the host is resolved */
    const struct addrinfo *next;
    int poll_fd; /* borrowed; it watches `fd` */
    int fd;      /* of the attempt in progress, or -1 */
    uint64_t move_on_at_ms;
};

struct tw_tcp_dial tw_tcp_dial_of(int poll_fd);

void tw_tcp_dial_deinit(struct tw_tcp_dial *dial);

/* Returns the connected socket; -EAGAIN to be called again once `poll_fd` is ready, or at
 * `move_on_at_ms`; or another negative errno with `error` set. The first call resolves the host,
 * which blocks unless it is an address. */
int tw_tcp_dial_step(struct tw_tcp_dial *dial, const struct tw_route *route,
                     struct tw_error *error);
