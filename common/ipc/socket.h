/* Finding the service's sockets, and moving bytes and descriptors over them. Nothing here blocks,
 * allocates or raises SIGPIPE, and every descriptor is close-on-exec. */
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include "proto/span.h"

#define TW_PRODUCER_SOCKET_VARIABLE "PERFETTO_PRODUCER_SOCK_NAME"
#define TW_CONSUMER_SOCKET_VARIABLE "PERFETTO_CONSUMER_SOCK_NAME"

/* The variable if it is set, else Perfetto's default. Borrowed from the environment. */
const char *tw_producer_socket_name(void);

const char *tw_consumer_socket_name(void);

struct tw_address {
    struct sockaddr_un un;
    socklen_t size;
};

/* A path, or "@name" for an abstract socket. Returns -EINVAL for an empty name, -ENAMETOOLONG,
 * and -EAFNOSUPPORT for what Perfetto takes as a network address. */
int tw_address_parse(struct tw_address *address, const char *name);

/* What is wrong with a name that tw_address_parse() refused with `code`, and the remedy. */
const char *tw_address_problem(int code);

/* A non-blocking connected socket, or a negative errno: -EAGAIN if the backlog is full. */
int tw_socket_connect(const struct tw_address *address);

/* Returns how much was sent, or a negative errno. `passed_fd`, unless -1, goes with the first
 * byte, which must be the first of its frame. */
ssize_t tw_socket_send(int socket_fd, struct tw_span data, int passed_fd);

/* Returns how much arrived, 0 at the end of the stream, or a negative errno. `*passed_fd` is a
 * descriptor that the caller now owns, or -1. With a NULL `passed_fd` any that come are closed. */
ssize_t tw_socket_receive(int socket_fd, void *buffer, size_t capacity, int *passed_fd);
