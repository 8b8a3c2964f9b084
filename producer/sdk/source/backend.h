/* One service that this process records for. The daemon is reached by its address, through any
 * number of connections; any other comes as a connected socket, and is forgotten when that closes.
 * The SDK's thread drives it, under the lock. All zeros is a free slot. */
#pragma once

#include <poll.h>

#include "common/base/backoff.h"
#include "producer/sdk/source/protocol.h"

struct tw_backend {
    struct tw_producer *producer;
    struct tw_doorbell *doorbell;
    bool has_address;
    struct tw_address address;
    struct tw_bytes outbox; /* lent to each connection in turn */
    struct tw_backoff backoff;
    uint64_t retry_at_ms;
    uint64_t lost_at_ms; /* when the present outage began, or 0 */
    bool is_absent;      /* the last attempt found no service, or lost it */
    bool has_gap;        /* this end broke the link under sessions that have still to be told */

    struct tw_latch latch; /* lets other threads use `connection` */
    struct tw_connection *connection;
};

static inline bool tw_backend_is_used(const struct tw_backend *backend) {
    return backend->has_address || backend->connection;
}

void tw_backend_init(struct tw_backend *backend, struct tw_producer *producer,
                     struct tw_doorbell *doorbell);

void tw_backend_set_address(struct tw_backend *backend, const struct tw_address *address);

/* Takes the socket over, even on failure. */
int tw_backend_set_socket(struct tw_backend *backend, int fd);

/* Makes the first connection's memory now, and has `source` record into it for a while. */
int tw_backend_start_early(struct tw_backend *backend, struct tw_source *source, uint64_t keep_ms);

/* The two halves of a turn. `revents` is what poll() said of the descriptor, or 0. */
void tw_backend_listen(struct tw_backend *backend, short revents);
void tw_backend_speak(struct tw_backend *backend);

/* Says what to poll for, and returns how many milliseconds to wait at most, or -1. */
int tw_backend_watch(const struct tw_backend *backend, struct pollfd *watched);

/* Whether the service has acted on every registration, or there is no service to wait for. */
bool tw_backend_is_settled(const struct tw_backend *backend);

/* Disconnects for good, once its instances have ended. */
void tw_backend_close(struct tw_backend *backend);

/* From any thread or signal handler: tw_connection_send_now() on the present connection. */
int tw_backend_send_now(struct tw_backend *backend, enum tw_method method,
                        struct tw_message arguments);

/* From any thread: tw_connection_say_goodbye() on the present connection. */
void tw_backend_say_goodbye(struct tw_backend *backend);

/* From any thread but the SDK's: if an outage has left data in memory and the daemon is back, waits
 * a bounded time for the hand-over. It takes no lock. */
void tw_backend_await_hand_over(struct tw_backend *backend);

/* In a forked child: lets go of the parent's connection. */
void tw_backend_disown(struct tw_backend *backend);

/* Later in that child: connects, and carries on the parent's sessions without waiting for the
 * service, even during an outage. Safe in a signal handler. */
void tw_backend_resume(struct tw_backend *backend);
