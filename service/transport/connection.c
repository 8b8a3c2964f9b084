#include "service/transport/connection.h"

#include <errno.h>
#include <linux/sockios.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <utlist.h>

#include "common/base/clock.h"
#include "common/ipc/network.h"
#include "common/ipc/socket.h"
#include "service/transport/calls.h"

enum {
    /* More than a socket holds, so one turn takes all that was sent before it. */
    MAX_READ_PER_TURN = 256 * 1024,
    ROOM_BYTES = 64 * 1024,
    TLS_ROOM_BYTES = 256 * 1024, /* a write to TCP costs more, so each should take a whole batch */
    CONGESTED_BYTES = 1024 * 1024,
};

static size_t queued_bytes(const struct tw_connection *connection) {
    return connection->output.size - connection->n_sent;
}

bool tw_connection_has_room(const struct tw_connection *connection) {
    return queued_bytes(connection) < (connection->tls ? TLS_ROOM_BYTES : ROOM_BYTES);
}

bool tw_connection_is_drained(const struct tw_connection *connection) {
    return queued_bytes(connection) == 0;
}

bool tw_connection_is_delivered(const struct tw_connection *connection) {
    int unacknowledged = 0;
    if (connection->tls && !connection->is_deaf)
        ioctl(connection->fd, SIOCOUTQ, &unacknowledged);
    return tw_connection_is_drained(connection) && unacknowledged == 0;
}

void tw_connection_complain(const struct tw_connection *connection, const char *what) {
    if (tw_principal_is_remote(&connection->principal))
        tw_log(connection->loop, TW_LOG_WARNING, "%s at %s %s", connection->role->name,
               connection->principal.address, what);
    else
        tw_log(connection->loop, TW_LOG_WARNING, "%s with pid %d %s", connection->role->name,
               connection->pid, what);
}

static void doom(struct tw_connection *connection, const char *why) {
    if (!connection->is_doomed)
        tw_connection_complain(connection, why);
    connection->is_doomed = true;
    tw_timer_soon(&connection->turn);
}

static void doom_for_shortage(struct tw_connection *connection, const char *why) {
    if (!connection->is_doomed && connection->role->on_shortage)
        connection->role->on_shortage(connection);
    doom(connection, why);
}

void tw_connection_drop_for_memory(struct tw_connection *connection) {
    doom_for_shortage(connection, "was dropped, because there is no memory to serve it; free some");
}

static void transmit(struct tw_connection *connection) {
    struct tw_bytes *out = &connection->output;
    while (queued_bytes(connection) > 0) {
        const bool has_fd = connection->fd_to_send >= 0;
        const bool is_fd_next = has_fd && connection->fd_offset == connection->n_sent;
        const size_t end = has_fd && !is_fd_next ? connection->fd_offset : out->size;
        const struct tw_span next =
            tw_span_of(out->data + connection->n_sent, end - connection->n_sent);
        const ssize_t sent =
            connection->tls
                ? tw_tls_send(connection->tls, next)
                : tw_socket_send(connection->fd, next, is_fd_next ? connection->fd_to_send : -1);
        if (sent == -EAGAIN || sent == -EINTR)
            break;
        if (sent == -EPIPE || sent == -ECONNRESET ||
            (sent < 0 && tw_principal_is_remote(&connection->principal)))
            connection->is_deaf = true;
        else if (sent < 0)
            doom_for_shortage(connection,
                              "was dropped, because the kernel refused a reply to it; raise the "
                              "service's limit on open files");
        if (is_fd_next || sent < 0)
            tw_close_slot(&connection->fd_to_send);
        connection->n_sent = sent < 0 ? out->size : connection->n_sent + (size_t)sent;
    }
    if (connection->n_sent >= queued_bytes(connection)) {
        connection->fd_offset -= connection->n_sent;
        tw_bytes_remove_front(out, connection->n_sent);
        connection->n_sent = 0;
    }
}

void tw_connection_queued(struct tw_connection *connection) {
    if (connection->output.failed)
        tw_connection_drop_for_memory(connection);
    else if (connection->is_deaf || connection->is_doomed)
        connection->output.size = connection->n_sent = 0;
    else if (connection->fd_to_send >= 0) /* or a start would hold one for each of its producers */
        transmit(connection);
    tw_timer_soon(&connection->turn);
}

bool tw_connection_may_push(struct tw_connection *connection) {
    if (tw_connection_has_room(connection))
        connection->n_pushed = 0;
    if (connection->n_pushed <= connection->role->max_pushed_bytes)
        return true;
    if (connection->role->may_miss_pushes)
        tw_connection_complain(connection,
                               "is missing events, which come faster than it reads them");
    else
        doom(connection,
             "was dropped, because it stopped reading its socket; it may connect again");
    return false;
}

void tw_connection_attach_fd(struct tw_connection *connection, int fd) {
    tw_close_slot(&connection->fd_to_send);
    connection->fd_to_send = fd;
    connection->fd_offset = connection->output.size;
}

int tw_connection_take_fd(struct tw_connection *connection) {
    if (connection->n_received_fds == 0)
        return -1;
    int *fds = connection->received_fds;
    const int oldest = fds[0];
    memmove(fds, fds + 1, --connection->n_received_fds * sizeof *fds);
    return oldest;
}

static bool is_blocked(const struct tw_connection *connection) {
    return connection->is_paused || connection->is_doomed ||
           queued_bytes(connection) > CONGESTED_BYTES;
}

static void dispatch(struct tw_connection *connection) {
    struct tw_span rest = tw_bytes_span(&connection->input), body;
    while (connection->has_input && !is_blocked(connection)) {
        const enum tw_frame_status status = tw_frame_take(&rest, &body);
        if (status == TW_FRAME_WHOLE)
            tw_calls_handle_frame(connection, body);
        else if (status == TW_FRAME_OVERSIZE)
            doom(connection, "was dropped for a malformed frame, longer than the 128 KiB allowed; "
                             "check that it speaks Perfetto's protocol");
        else
            connection->has_input = false;
    }
    tw_bytes_remove_front(&connection->input, connection->input.size - rest.size);
    if (connection->input.size == 0)
        tw_bytes_deinit(&connection->input);
}

static void set_passes_credentials(int fd, int passes) {
    setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &passes, sizeof passes);
}

static void keep_fd(struct tw_connection *connection, int fd) {
    /* Should it be a socket that lingers, closing it would block. */
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){0}, sizeof(struct linger));
    if (connection->n_received_fds == TW_MAX_RECEIVED_FDS)
        close(tw_connection_take_fd(connection));
    connection->received_fds[connection->n_received_fds++] = fd;
}

/* The kernel vouches for whoever sent the first byte, as it does for whoever connected. Returns
 * whether there has been one. */
static bool learn_speaker(struct tw_connection *connection) {
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(struct ucred))];
    } control = {.bytes = {0}};
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    const ssize_t got = recvmsg(connection->fd, &message, MSG_PEEK | MSG_DONTWAIT);
    if (got < 0 && errno == EAGAIN)
        return false;
    struct ucred speaker;
    memcpy(&speaker, CMSG_DATA(&control.header), sizeof speaker);
    if (got > 0 && control.header.cmsg_type == SCM_CREDENTIALS && speaker.pid > 0 &&
        speaker.pid != connection->pid) {
        connection->speaker = speaker;
    }
    set_passes_credentials(connection->fd, false);
    return connection->knows_speaker = true;
}

static void receive(struct tw_connection *connection) {
    if (connection->role->may_be_handed_over && !connection->knows_speaker &&
        !learn_speaker(connection))
        return;
    uint8_t block[64 * TW_KIB];
    for (size_t total = 0; total < MAX_READ_PER_TURN && !connection->is_at_end;) {
        int fd = -1;
        const ssize_t got = connection->tls
                                ? tw_tls_receive(connection->tls, block, sizeof block)
                                : tw_socket_receive(connection->fd, block, sizeof block, &fd);
        if (got == -EAGAIN || got == -EINTR)
            break;
        if (got == -ENOMEM)
            tw_connection_drop_for_memory(connection);
        if (fd >= 0)
            keep_fd(connection, fd);
        connection->is_at_end = got <= 0;
        connection->has_input = true;
        total += got > 0 ? (size_t)got : 0;
        tw_bytes_append(&connection->input, block, got > 0 ? (size_t)got : 0);
    }
    if (connection->max_silence_ms > 0)
        connection->heard_at_ms = tw_monotonic_ms();
    if (connection->input.failed)
        tw_connection_drop_for_memory(connection);
}

static void on_ready(uv_poll_t *poll, int status, int events);

static void watch(struct tw_connection *connection) {
    const bool wants_input = !connection->is_at_end && !connection->has_input;
    const int events =
        (wants_input ? UV_READABLE : 0) | (queued_bytes(connection) ? UV_WRITABLE : 0);
    if (events != connection->polled_events)
        uv_poll_start(&connection->poll, events, on_ready);
    connection->polled_events = events;
}

/* A poll cannot see what TLS has already taken from the socket. */
static bool has_hidden_input(const struct tw_connection *connection) {
    return connection->tls && !connection->has_input && !connection->is_at_end &&
           tw_tls_has_input(connection->tls);
}

static void take_turn(struct tw_connection *connection) {
    dispatch(connection);
    tw_timer_stop(&connection->turn);
    if (!connection->is_doomed)
        transmit(connection);
    /* A request that is held up for a client that can no longer hear would only waste data. */
    const bool is_finished = connection->is_at_end && !connection->has_input;
    if (connection->is_doomed || is_finished || (connection->is_deaf && connection->is_paused)) {
        tw_connection_close(connection);
        return;
    }
    if (connection->role->on_room && tw_connection_has_room(connection))
        connection->role->on_room(connection);
    else if (!connection->role->on_room && connection->output.size == 0)
        tw_bytes_deinit(&connection->output); /* there are thousands of these, mostly idle */
    if (has_hidden_input(connection))
        receive(connection);
    if (connection->has_input && !is_blocked(connection))
        tw_timer_soon(&connection->turn);
    watch(connection);
}

static void on_turn(struct tw_timer *timer) {
    take_turn(TW_CONTAINER_OF(timer, struct tw_connection, turn));
}

static void on_ready(uv_poll_t *poll, int status, int events) {
    struct tw_connection *connection = TW_CONTAINER_OF(poll, struct tw_connection, poll);
    if (status < 0) { /* libuv has stopped polling, but what the peer sent can still be read */
        connection->polled_events = 0;
        events = UV_READABLE;
    }
    if (events & UV_READABLE && !connection->has_input) {
        receive(connection);
        if (connection->role->goes_last)
            tw_timer_start(&connection->turn, 0); /* from now, even if it was already due */
    }
    if (connection->role->goes_last)
        tw_timer_soon(&connection->turn);
    else
        take_turn(connection);
}

void tw_connection_pause(struct tw_connection *connection, bool is_paused) {
    connection->is_paused = is_paused;
    tw_timer_soon(&connection->turn);
}

static void on_silence(struct tw_timer *timer) {
    struct tw_connection *connection = TW_CONTAINER_OF(timer, struct tw_connection, silence);
    /* Behind input that waits for its turn, nothing more is read. */
    const uint64_t silent_ms =
        connection->has_input ? 0 : tw_monotonic_ms() - connection->heard_at_ms;
    if (silent_ms < connection->max_silence_ms)
        tw_timer_start(timer, connection->max_silence_ms - silent_ms);
    else
        doom(connection, "was dropped, because its link fell silent; it may connect again");
}

void tw_connection_limit_silence(struct tw_connection *connection, uint64_t limit_ms) {
    connection->max_silence_ms = limit_ms;
    connection->heard_at_ms = tw_monotonic_ms();
    tw_timer_start(&connection->silence, limit_ms);
}

struct tw_peer tw_peer_of_socket(int fd) {
    struct ucred other = {.uid = TW_NO_UID};
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &other, &(socklen_t){sizeof other});
    struct tw_peer peer = {fd, .principal = tw_principal_of_uid(other.uid), .pid = other.pid};
    if (tw_principal_is_remote(&peer.principal))
        snprintf(peer.principal.address, sizeof peer.principal.address, "%s",
                 tw_tcp_peer_name(fd).text);
    return peer;
}

void tw_peer_close(struct tw_peer *peer) {
    tw_tls_free(peer->tls);
    peer->tls = NULL;
    tw_close_slot(&peer->fd);
}

bool tw_connection_adopt(struct tw_connection *connection, const struct tw_role *role,
                         struct tw_loop *loop, struct tw_connections *clients,
                         struct tw_peer *peer) {
    *connection = (struct tw_connection){.clients = clients,
                                         .role = role,
                                         .loop = loop,
                                         .fd = peer->fd,
                                         .tls = peer->tls,
                                         .principal = peer->principal,
                                         .pid = peer->pid,
                                         .fd_to_send = -1,
                                         .knows_speaker = tw_principal_is_remote(&peer->principal)};
    if (uv_poll_init(&loop->uv, &connection->poll, peer->fd) < 0) {
        tw_connection_complain(connection,
                               "was dropped, because its socket cannot be watched; raise "
                               "fs.epoll.max_user_watches");
        if (role->on_shortage)
            role->on_shortage(connection);
        tw_peer_close(peer);
        role->free(connection);
        return false;
    }
    set_passes_credentials(peer->fd, role->may_be_handed_over);
    tw_timer_init(&connection->turn, loop, on_turn);
    tw_timer_init(&connection->silence, loop, on_silence);
    DL_APPEND(clients->list, connection);
    clients->count++;
    on_ready(&connection->poll, 0, UV_READABLE);
    return true;
}

bool tw_connection_open(struct tw_connection *connection, const struct tw_role *role,
                        struct tw_loop *loop, struct tw_connections *clients, int fd) {
    struct tw_peer peer = tw_peer_of_socket(fd);
    return tw_connection_adopt(connection, role, loop, clients, &peer);
}

static void on_closed(uv_handle_t *handle) {
    struct tw_connection *connection = TW_CONTAINER_OF(handle, struct tw_connection, poll);
    connection->role->free(connection);
}

void tw_connection_close(struct tw_connection *connection) {
    connection->is_deaf = true;
    connection->role->on_end(connection);
    tw_timer_stop(&connection->turn);
    tw_timer_stop(&connection->silence);
    uv_close((uv_handle_t *)&connection->poll, on_closed);
    tw_tls_free(connection->tls);
    connection->tls = NULL;
    close(connection->fd);
    while (connection->n_received_fds > 0)
        close(tw_connection_take_fd(connection));
    tw_close_slot(&connection->fd_to_send);
    tw_bytes_deinit(&connection->input);
    tw_bytes_deinit(&connection->output);
    DL_DELETE(connection->clients->list, connection);
    connection->clients->count--;
}
