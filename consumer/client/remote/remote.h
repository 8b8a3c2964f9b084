/* The stream of bytes under a link to another machine, by whichever route. The link owns it, and
 * the socket.
 *
 * Failures are worded for the user and coded for whoever may try again: -ECONNREFUSED and
 * -ECONNRESET can pass, while -EACCES, -EPROTO and -EINVAL will not. */
#pragma once

#include "common/tls/tls.h"
#include "consumer/client/remote/ssh.h"
#include "consumer/client/remote/tcp.h"

struct tw_remote {
    struct tw_route route;
    struct tw_tcp_dial dial;
    struct tw_ssh ssh;
    struct tw_credentials *credentials;
    struct tw_tls *tls;
    bool is_secured; /* the handshake is over */
};

/* Reads the credentials, if the route takes any. Call tw_remote_free() even after a failure. */
int tw_remote_new(struct tw_remote **out, const char *name, const char *credentials, int poll_fd,
                  struct tw_error *error);

/* Accepts NULL. */
void tw_remote_free(struct tw_remote *remote);

/* Returns a connected socket, or as tw_tcp_dial_step() does. Not for TW_ROUTE_SOCKET. */
int tw_remote_connect(struct tw_remote *remote, struct tw_error *error);

/* Lets go of the socket, which may then be closed, and of whatever carried it. */
void tw_remote_hang_up(struct tw_remote *remote);

/* As tw_socket_send() and tw_socket_receive(). They see a TLS handshake through first. */
ssize_t tw_remote_send(struct tw_remote *remote, int fd, struct tw_span data);

ssize_t tw_remote_receive(struct tw_remote *remote, int fd, void *buffer, size_t capacity);

/* Whether what could not be sent waits for room in the socket, rather than for the handshake. */
bool tw_remote_awaits_room(const struct tw_remote *remote);

/* Whether there is more to receive, though the socket may not be readable. */
bool tw_remote_has_input(const struct tw_remote *remote);

/* Why the stream has ended. `was_up` if the daemon had answered. */
int tw_remote_explain_loss(struct tw_remote *remote, const char *name, bool was_up,
                           struct tw_error *error);
