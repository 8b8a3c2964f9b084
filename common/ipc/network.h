/* TCP addresses and sockets. Apart from socket.h, so that the SDK links no resolver. */
#pragma once

#include <netdb.h>

#include "common/base/error.h"

struct tw_host_port {
    char host[256]; /* a name or a number, without brackets */
    uint16_t port;
};

/* HOST:PORT or [IPV6]:PORT. */
int tw_host_port_parse(struct tw_host_port *out, const char *text, struct tw_error *error);

/* May wait for a name server. Release the list with freeaddrinfo(). */
int tw_host_port_resolve(const struct tw_host_port *where, struct addrinfo **list,
                         struct tw_error *error);

/* A tuned, non-blocking socket that has begun to connect, or a negative errno. Once it is
 * writable, tw_tcp_outcome() returns 0 or the negative errno that the attempt ended with. */
int tw_tcp_connect(const struct addrinfo *address);

int tw_tcp_outcome(int fd);

/* Sends small writes at once, and gives up on a machine that has been silent for a minute. */
void tw_tcp_tune(int fd);

struct tw_tcp_name {
    char text[64]; /* HOST:PORT in numbers, or "unknown" */
    size_t host_length;
};

struct tw_tcp_name tw_tcp_peer_name(int fd);

struct tw_tcp_name tw_tcp_own_name(int fd);
