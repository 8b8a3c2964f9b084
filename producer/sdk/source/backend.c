#include "producer/sdk/source/backend.h"

#include <errno.h>

#include "common/base/random.h"

enum {
    /* During a session: how long a batch may stay short, or a closed socket go unnoticed. */
    TICK_MS = 250
};

void tw_backend_init(struct tw_backend *backend, const struct tw_producer *producer,
                     struct tw_doorbell *doorbell, const struct tw_address *address) {
    *backend = (struct tw_backend){.producer = producer, .doorbell = doorbell, .address = *address};
    tw_backoff_init(&backend->backoff, tw_random_fresh());
}

static void retry_later(struct tw_backend *backend) {
    backend->retry_at_ms = tw_monotonic_ms() + tw_backoff_next_ms(&backend->backoff);
}

static void connect_and_bind(struct tw_backend *backend) {
    const int rc = tw_connection_new(&backend->connection, &backend->address, backend->doorbell,
                                     &backend->outbox);
    backend->is_absent = rc < 0 && rc != -EAGAIN; /* a full backlog is a service that is busy */
    if (rc < 0) {
        retry_later(backend);
        return;
    }
    tw_protocol_bind(backend->connection);
    tw_latch_open(&backend->latch);
}

static void disconnect(struct tw_backend *backend) {
    struct tw_connection *connection = backend->connection;
    TW_FOR_EACH_INSTANCE(instance, &backend->producer->registry, connection) {
        tw_instance_end(instance);
    }
    /* If the host or a fork took the socket away, the service is probably still there. */
    backend->is_absent = tw_descriptor_check(&connection->socket) >= 0;
    retry_later(backend);
    tw_latch_close(&backend->latch);
    tw_connection_close(connection);
    backend->connection = NULL;
}

static void converse(struct tw_backend *backend, short revents) {
    struct tw_connection *connection = backend->connection;
    connection->is_broken |= tw_descriptor_check(&connection->socket) < 0;
    if (!connection->is_broken && (revents & ~POLLOUT))
        tw_protocol_receive(backend->producer, connection);
    if (!connection->is_broken && connection->phase != TW_CONNECTION_BINDING)
        tw_connection_commit(connection, 0);
    tw_connection_transmit(connection);
    if (!connection->is_broken && connection->phase != TW_CONNECTION_BINDING) {
        tw_protocol_update(backend->producer, connection);
        tw_connection_transmit(connection);
    }

    if (connection->is_broken)
        disconnect(backend);
    else if (connection->phase == TW_CONNECTION_SETTLED)
        tw_backoff_reset(&backend->backoff);
}

void tw_backend_step(struct tw_backend *backend, short revents) {
    if (!backend->connection && tw_monotonic_ms() >= backend->retry_at_ms)
        connect_and_bind(backend);
    if (backend->connection)
        converse(backend, revents);
}

int tw_backend_watch(const struct tw_backend *backend, struct pollfd *watched) {
    const struct tw_connection *connection = backend->connection;
    if (!connection) {
        const uint64_t now_ms = tw_monotonic_ms();
        *watched = (struct pollfd){.fd = -1};
        return now_ms < backend->retry_at_ms ? (int)(backend->retry_at_ms - now_ms) : 0;
    }
    *watched = (struct pollfd){.fd = connection->socket.fd,
                               .events = backend->outbox.size ? POLLIN | POLLOUT : POLLIN};
    return tw_registry_next_instance(&backend->producer->registry, connection, NULL) ? TICK_MS : -1;
}

bool tw_backend_is_settled(const struct tw_backend *backend) {
    return backend->connection ? backend->connection->phase == TW_CONNECTION_SETTLED
                               : backend->is_absent;
}

int tw_backend_send_now(struct tw_backend *backend, enum tw_method method,
                        struct tw_message arguments) {
    if (!tw_latch_enter(&backend->latch))
        return -ENOTCONN;
    const int rc = tw_connection_send_now(backend->connection, method, arguments);
    tw_latch_leave(&backend->latch);
    return rc;
}

void tw_backend_disown(struct tw_backend *backend) {
    tw_latch_forget_borrowers(&backend->latch);
    if (backend->connection)
        tw_connection_disown(backend->connection);
}

/* After any failure the parent's broken connection stays, for the SDK's thread to clear away. */
void tw_backend_resume(struct tw_backend *backend) {
    tw_backoff_init(&backend->backoff, tw_random_fresh());
    backend->retry_at_ms = 0;
    struct tw_connection *parents = backend->connection;
    struct tw_connection *ours;
    if (!parents || parents->phase == TW_CONNECTION_BINDING ||
        tw_connection_new(&ours, &backend->address, backend->doorbell, &backend->outbox) < 0)
        return;
    ours->binding = parents->binding;
    tw_protocol_introduce(backend->producer, ours);
    if (ours->is_broken) {
        tw_connection_close(ours);
        return;
    }
    TW_FOR_EACH_INSTANCE(instance, &backend->producer->registry, parents) {
        tw_instance_inherit(instance, ours);
    }
    tw_latch_close(&backend->latch);
    backend->connection = ours;
    tw_latch_open(&backend->latch);
    tw_connection_unref(parents);
}
