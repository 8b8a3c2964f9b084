#include "consumer/client/remote/remote.h"

#include "common/ipc/socket.h"

int tw_remote_new(struct tw_remote **out, const char *name, const char *credentials, int poll_fd,
                  struct tw_error *error) {
    struct tw_remote *remote = *out = malloc(sizeof *remote);
    if (!remote)
        return tw_error_no_memory(error);
    *remote = (struct tw_remote){.dial = tw_tcp_dial_of(poll_fd), .ssh = TW_SSH_INIT};
    if (tw_route_parse(&remote->route, name, error) < 0 ||
        tw_route_check_credentials(&remote->route, name, credentials, error) < 0)
        return error->code;
    if (remote->route.kind != TW_ROUTE_TLS)
        return 0;
    return tw_credentials_load(&remote->credentials, credentials, TW_TLS_CONSUMER, error);
}

void tw_remote_free(struct tw_remote *remote) {
    if (!remote)
        return;
    tw_remote_hang_up(remote);
    tw_credentials_free(remote->credentials);
    free(remote);
}

int tw_remote_connect(struct tw_remote *remote, struct tw_error *error) {
    const struct tw_route *route = &remote->route;
    if (route->kind == TW_ROUTE_SSH)
        return tw_ssh_start(&remote->ssh, route, error);
    TW_AUTO_CLOSE int fd = tw_tcp_dial_step(&remote->dial, route, error);
    if (fd >= 0 && route->kind == TW_ROUTE_TLS &&
        tw_tls_new(&remote->tls, remote->credentials, fd, route->peer.host, error) < 0)
        return error->code;
    return tw_take_fd(&fd);
}

void tw_remote_hang_up(struct tw_remote *remote) {
    tw_tls_free(remote->tls);
    remote->tls = NULL;
    tw_tcp_dial_deinit(&remote->dial);
    tw_ssh_deinit(&remote->ssh);
}

static int secure(struct tw_remote *remote) {
    const int rc = remote->is_secured ? 0 : tw_tls_handshake(remote->tls);
    remote->is_secured = rc == 0;
    return rc;
}

ssize_t tw_remote_send(struct tw_remote *remote, int fd, struct tw_span data) {
    if (!remote->tls)
        return tw_socket_send(fd, data, -1);
    const int rc = secure(remote);
    return rc < 0 ? rc : tw_tls_send(remote->tls, data);
}

ssize_t tw_remote_receive(struct tw_remote *remote, int fd, void *buffer, size_t capacity) {
    if (!remote->tls)
        return tw_socket_receive(fd, buffer, capacity, NULL);
    const int rc = secure(remote);
    return rc < 0 ? rc : tw_tls_receive(remote->tls, buffer, capacity);
}

bool tw_remote_awaits_room(const struct tw_remote *remote) {
    return !remote->tls || remote->is_secured || tw_tls_wants_to_write(remote->tls);
}

bool tw_remote_has_input(const struct tw_remote *remote) {
    return remote->tls && tw_tls_has_input(remote->tls);
}

int tw_remote_explain_loss(struct tw_remote *remote, const char *name, bool was_up,
                           struct tw_error *error) {
    if (remote->route.kind == TW_ROUTE_SSH)
        return tw_ssh_explain(&remote->ssh, &remote->route, was_up, error);
    const struct tw_error *cause = remote->tls ? tw_tls_failure(remote->tls) : NULL;
    if (cause && (cause->code == -EACCES || (cause->code == -EPROTO && !was_up)))
        return tw_error_set(error, cause->code, "no secure link to %s: %s", name, cause->text);
    if (was_up)
        return tw_error_set(error, -ECONNRESET,
                            "lost the connection to the daemon at %s; check the network, and the "
                            "daemon's log",
                            name);
    return tw_error_set(error, -ECONNRESET, "%s hung up without a word; %s", name,
                        remote->tls ? "check that it is a port of tracewired --listen, and see "
                                      "that daemon's log"
                                    : "check that it leads to the consumer socket of a running "
                                      "daemon; a port of tracewired --listen takes HOST:PORT");
}
