/* One service that this process stays connected to, through any number of connections. The SDK's
 * thread drives it, under the runtime's lock. */
#pragma once

#include <poll.h>

#include "common/base/backoff.h"
#include "producer/sdk/source/protocol.h"

struct tw_backend {
    const struct tw_producer *producer;
    struct tw_doorbell *doorbell;
    struct tw_address address;
    struct tw_bytes outbox; /* lent to each connection in turn */
    struct tw_backoff backoff;
    uint64_t retry_at_ms;
    bool is_absent; /* the last attempt found no service, or lost it */

    struct tw_latch latch; /* lets other threads use `connection` */
    struct tw_connection *connection;
};

void tw_backend_init(struct tw_backend *backend, const struct tw_producer *producer,
                     struct tw_doorbell *doorbell, const struct tw_address *address);

/* Does all that can be done now. `revents` is what poll() said of the descriptor, or 0. */
void tw_backend_step(struct tw_backend *backend, short revents);

/* Says what to poll for, and returns how many milliseconds to wait at most, or -1. */
int tw_backend_watch(const struct tw_backend *backend, struct pollfd *watched);

/* Whether every running session has started here, or there is no service to wait for. */
bool tw_backend_is_settled(const struct tw_backend *backend);

/* From any thread or signal handler: tw_connection_send_now() on the present connection. */
int tw_backend_send_now(struct tw_backend *backend, enum tw_method method,
                        struct tw_message arguments);

/* In a forked child: lets go of the parent's connection. */
void tw_backend_disown(struct tw_backend *backend);

/* Later in that child: connects, and carries on the parent's sessions without waiting for the
 * service. Safe in a signal handler. */
void tw_backend_resume(struct tw_backend *backend);
