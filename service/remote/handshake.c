/* One connection in the lobby, from accept() until it is admitted or closed. */
#include <stdio.h>
#include <utlist.h>

#include "common/base/clock.h"
#include "common/ipc/network.h"
#include "common/ipc/socket.h"
#include "service/access/audit.h"
#include "service/remote/lobby.h"

enum {
    QUIET_MS = 1000
};

struct tw_handshake {
    struct tw_handshake *prev, *next;
    struct tw_lobby *lobby;
    struct tw_peer peer; /* no `tls` before its first byte, so a silent one costs little */
    struct tw_tcp_name from;
    size_t n_from_host; /* other handshakes */
    uv_poll_t poll;
    struct tw_timer deadline;
    bool is_refused; /* and only waiting for the peer to read why, which a reset could prevent */
};

static bool share_host(const struct tw_handshake *a, const struct tw_handshake *b) {
    return a->from.host_length == b->from.host_length &&
           memcmp(a->from.text, b->from.text, a->from.host_length) == 0;
}

static void on_closed(uv_handle_t *handle) {
    free(TW_CONTAINER_OF(handle, struct tw_handshake, poll));
}

/* Returns the peer, which is then the caller's. */
static struct tw_peer leave(struct tw_handshake *handshake) {
    struct tw_lobby *lobby = handshake->lobby;
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it cannot see that the list is whole */
    DL_DELETE(lobby->handshakes, handshake);
    lobby->n_handshakes--;
    for (struct tw_handshake *other = lobby->handshakes; other; other = other->next)
        other->n_from_host -= share_host(other, handshake);
    tw_timer_stop(&handshake->deadline);
    uv_close((uv_handle_t *)&handshake->poll, on_closed);
    return handshake->peer;
}

static void end(struct tw_handshake *handshake) {
    struct tw_peer peer = leave(handshake);
    tw_peer_close(&peer);
}

static void report(const struct tw_handshake *handshake, const char *cause) {
    struct tw_broker *broker = handshake->lobby->broker;
    tw_log(broker->loop, TW_LOG_WARNING, "refused a remote consumer at %s: %s",
           handshake->from.text, cause);
    tw_audit_refusal(broker, NULL, handshake->from.text, "handshake", cause);
}

/* These come in floods, which must not push other refusals out of the log. */
static void abandon(struct tw_handshake *handshake, uint64_t *quiet_until_ms, const char *cause) {
    if (!handshake->is_refused && tw_monotonic_ms() >= *quiet_until_ms) {
        *quiet_until_ms = tw_monotonic_ms() + QUIET_MS;
        report(handshake, cause);
    }
    end(handshake);
}

static void on_deadline(struct tw_timer *timer) {
    struct tw_handshake *handshake = TW_CONTAINER_OF(timer, struct tw_handshake, deadline);
    abandon(handshake, &handshake->lobby->delay_quiet_until_ms,
            "it did not finish its handshake in time; on a slow link, raise --handshake-timeout");
}

/* One that is refused already, else the oldest from the host that has the most: a flood from one
 * machine cannot push out a slow client on another. */
bool tw_handshake_evict(struct tw_lobby *lobby) {
    struct tw_handshake *victim = lobby->handshakes;
    if (!victim)
        return false;
    for (struct tw_handshake *each = victim; each && !victim->is_refused; each = each->next)
        if (each->is_refused || each->n_from_host > victim->n_from_host)
            victim = each;
    abandon(victim, &lobby->crowd_quiet_until_ms,
            "too many handshakes are unfinished; limit who can reach the port");
    return true;
}

void tw_handshake_end_all(struct tw_lobby *lobby) {
    struct tw_handshake *each, *following;
    DL_FOREACH_SAFE(lobby->handshakes, each, following) {
        end(each);
    }
}

static void discard_input(struct tw_handshake *handshake) {
    uint8_t block[16 * TW_KIB];
    const ssize_t got = tw_socket_receive(handshake->peer.fd, block, sizeof block, NULL);
    if (got <= 0 && got != -EAGAIN)
        end(handshake);
}

/* Returns 0 once the peer has its principal, -EAGAIN, or a failure. */
static int advance(struct tw_handshake *handshake, struct tw_error *error) {
    const struct tw_credentials *credentials = handshake->lobby->credentials;
    struct tw_peer *peer = &handshake->peer;
    int rc = peer->tls ? 0 : tw_tls_new(&peer->tls, credentials, peer->fd, NULL, error);
    if (rc < 0)
        return rc;
    if ((rc = tw_tls_handshake(peer->tls)) < 0) {
        *error = *tw_tls_failure(peer->tls);
        return rc;
    }
    /* It may have begun before a reload, and been verified by the credentials of that time. */
    struct tw_tls_identity identity;
    if ((rc = tw_tls_verify_again(peer->tls, credentials, error)) < 0 ||
        (rc = tw_tls_identify(peer->tls, &identity, error)) < 0)
        return rc;
    peer->principal = (struct tw_principal){.role = identity.role, .uid = TW_NO_UID};
    snprintf(peer->principal.name, sizeof peer->principal.name, "%s", identity.name);
    snprintf(peer->principal.address, sizeof peer->principal.address, "%s", handshake->from.text);
    return 0;
}

/* As a load balancer's health check does. */
static bool has_left_in_silence(const struct tw_handshake *handshake) {
    if (handshake->peer.tls)
        return false;
    const ssize_t got = recv(handshake->peer.fd, &(char){0}, 1, MSG_PEEK);
    return got == 0 || (got < 0 && errno != EAGAIN);
}

static void on_ready(uv_poll_t *poll, int status, int events) {
    (void)events;
    struct tw_handshake *handshake = TW_CONTAINER_OF(poll, struct tw_handshake, poll);
    if (has_left_in_silence(handshake) || (handshake->is_refused && status < 0)) {
        end(handshake);
        return;
    }
    if (handshake->is_refused) {
        discard_input(handshake);
        return;
    }
    struct tw_error error;
    const int rc = advance(handshake, &error);
    if (rc == 0) {
        struct tw_peer peer = leave(handshake);
        tw_lobby_admit(handshake->lobby, &peer);
        return;
    }
    if (rc != -EAGAIN) {
        report(handshake, error.text);
        handshake->is_refused = true;
        shutdown(handshake->peer.fd, SHUT_WR);
    }
    const bool writes = rc == -EAGAIN && tw_tls_wants_to_write(handshake->peer.tls);
    uv_poll_start(poll, writes ? UV_WRITABLE : UV_READABLE, on_ready);
}

void tw_handshake_begin(struct tw_lobby *lobby, int fd) {
    if (lobby->n_handshakes >= lobby->max_handshakes)
        tw_handshake_evict(lobby);
    struct tw_loop *loop = lobby->broker->loop;
    struct tw_handshake *handshake = calloc(1, sizeof *handshake);
    if (!handshake || uv_poll_init(&loop->uv, &handshake->poll, fd) < 0) {
        free(handshake);
        close(fd);
        return;
    }
    handshake->lobby = lobby;
    handshake->peer.fd = fd;
    handshake->from = tw_tcp_peer_name(fd);
    for (struct tw_handshake *other = lobby->handshakes; other; other = other->next) {
        const bool is_neighbour = share_host(other, handshake);
        other->n_from_host += is_neighbour;
        handshake->n_from_host += is_neighbour;
    }
    DL_APPEND(lobby->handshakes, handshake);
    lobby->n_handshakes++;
    tw_timer_init(&handshake->deadline, loop, on_deadline);
    tw_timer_start(&handshake->deadline, lobby->options.handshake_ms);
    uv_poll_start(&handshake->poll, UV_READABLE, on_ready);
}
