#include "producer/sdk/source/backend.h"

#include <errno.h>

#include "common/base/random.h"

enum {
    /* During a session: how long a batch may stay short, or a closed socket go unnoticed. */
    TICK_MS = 250,

    /* A service that has gone is looked for eagerly, then at each tick, and then given up. */
    EAGER_RETRY_MS = 20,
    EAGER_OUTAGE_MS = 2 * 60 * 1000,
    LONGEST_OUTAGE_MS = 60 * 60 * 1000,

    LAST_HAND_OVER_MS = 1000,
};

void tw_backend_init(struct tw_backend *backend, struct tw_producer *producer,
                     struct tw_doorbell *doorbell) {
    backend->producer = producer;
    backend->doorbell = doorbell;
    backend->retry_at_ms = backend->lost_at_ms = 0;
    backend->is_absent = backend->has_gap = false;
    tw_backoff_init(&backend->backoff, tw_random_fresh());
}

void tw_backend_set_address(struct tw_backend *backend, const struct tw_address *address) {
    backend->address = *address;
    backend->has_address = true;
}

static struct tw_connection *new_connection(struct tw_backend *backend) {
    return tw_connection_new(backend->doorbell, &backend->outbox,
                             backend->has_address ? TW_BACKEND_SYSTEM : TW_BACKEND_IN_PROCESS);
}

static bool is_plugged_in(const struct tw_backend *backend) {
    return backend->connection && backend->connection->phase != TW_CONNECTION_UNPLUGGED;
}

/* A negative `fd` is an error code. */
int tw_backend_set_socket(struct tw_backend *backend, int fd) {
    struct tw_descriptor socket = {0};
    const int rc = tw_descriptor_take(&socket, fd);
    if (rc < 0)
        return rc;
    if (!backend->connection && !(backend->connection = new_connection(backend))) {
        tw_descriptor_close(&socket);
        return -ENOMEM;
    }
    backend->connection->socket = socket;
    tw_protocol_bind(backend->connection);
    tw_latch_open(&backend->latch);
    return 0;
}

/* Which service will answer is not known yet, so the memory must suit Perfetto's too. */
int tw_backend_start_early(struct tw_backend *backend, struct tw_source *source, uint64_t keep_ms) {
    struct tw_connection *connection = new_connection(backend);
    if (!connection)
        return -ENOMEM;
    const int rc = tw_connection_make_memory(
        connection, TW_MIN(backend->producer->shm_bytes, (size_t)TW_SHM_PERFETTO_MAX_BYTES));
    if (rc < 0) {
        tw_connection_close(connection);
        return rc;
    }
    backend->connection = connection;
    tw_source_start_early(source, connection, tw_monotonic_ms() + keep_ms);
    return 0;
}

static void retry_later(struct tw_backend *backend) {
    const uint64_t now_ms = tw_monotonic_ms();
    if (backend->lost_at_ms == 0)
        backend->retry_at_ms = now_ms + tw_backoff_next_ms(&backend->backoff);
    else
        backend->retry_at_ms =
            now_ms + (now_ms - backend->lost_at_ms < EAGER_OUTAGE_MS ? EAGER_RETRY_MS : TICK_MS);
}

static void give_up_if_overdue(struct tw_backend *backend) {
    if (backend->lost_at_ms == 0 || tw_monotonic_ms() - backend->lost_at_ms < LONGEST_OUTAGE_MS)
        return;
    backend->lost_at_ms = 0;
    if (backend->connection && atomic_load(&backend->connection->is_carried))
        backend->connection->is_broken = true;
}

static void drop_connection(struct tw_backend *backend) {
    tw_latch_close(&backend->latch);
    tw_connection_close(backend->connection);
    backend->connection = NULL;
    tw_bytes_deinit(&backend->outbox);
}

static void disconnect(struct tw_backend *backend) {
    struct tw_connection *connection = backend->connection;
    const bool was_recording =
        tw_registry_next_instance(&backend->producer->registry, connection, NULL);
    TW_FOR_EACH_INSTANCE(instance, &backend->producer->registry, connection) {
        tw_instance_stop(instance);
    }
    /* If the host or a fork took the socket away, the service is probably still there. */
    const int fd = tw_descriptor_check(&connection->socket);
    backend->is_absent = fd >= 0;
    if (fd >= 0 && !backend->has_address)
        shutdown(fd, SHUT_RDWR); /* whoever gave it to us may have kept a copy */
    const bool was_stolen = (connection->socket.is_set && !backend->is_absent) ||
                            (connection->origin.is_known && connection->memory_file.is_set &&
                             !tw_connection_has_files(connection));
    const bool is_own_failure = !connection->is_lost && !atomic_load(&connection->is_carried);
    backend->has_gap |= (was_stolen || is_own_failure || connection->is_spurned) &&
                        backend->has_address && was_recording;
    /* A service that would not have the old memory may well have new. */
    if (was_stolen || (atomic_load(&connection->is_carried) && !connection->is_lost)) {
        backend->is_absent = false;
        backend->retry_at_ms = 0;
    } else {
        backend->lost_at_ms = connection->is_lost ? backend->lost_at_ms : 0;
        retry_later(backend);
    }
    drop_connection(backend);
}

static void handle_break(struct tw_backend *backend) {
    struct tw_connection *connection = backend->connection;
    const bool can_carry =
        connection->is_lost && connection->origin.is_known && tw_connection_has_files(connection);
    if (connection->is_lost &&
        (connection->phase == TW_CONNECTION_SETTLED || (can_carry && backend->lost_at_ms == 0)))
        backend->lost_at_ms = tw_monotonic_ms();
    if (!can_carry) {
        disconnect(backend);
        return;
    }
    tw_connection_carry(connection);
    TW_FOR_EACH_INSTANCE(instance, &backend->producer->registry, connection) {
        tw_instance_carry(instance);
    }
    backend->is_absent = true;
    retry_later(backend);
}

void tw_backend_listen(struct tw_backend *backend, short revents) {
    struct tw_connection *connection = backend->connection;
    give_up_if_overdue(backend);
    if (is_plugged_in(backend)) {
        connection->is_broken |= tw_descriptor_check(&connection->socket) < 0;
        if (!connection->is_broken && (revents & ~POLLOUT))
            tw_protocol_receive(backend->producer, connection);
    }
    if (connection && connection->is_broken)
        handle_break(backend);
    if (backend->has_address && !is_plugged_in(backend) &&
        tw_monotonic_ms() >= backend->retry_at_ms) {
        const int rc = tw_backend_set_socket(backend, tw_socket_connect(&backend->address));
        backend->is_absent = rc < 0 && rc != -EAGAIN; /* a full backlog is a busy service */
        if (rc < 0)
            retry_later(backend);
    }
}

void tw_backend_speak(struct tw_backend *backend) {
    struct tw_connection *connection = backend->connection;
    if (!connection)
        return;
    if (backend->has_gap && connection->phase == TW_CONNECTION_SETTLED) {
        tw_protocol_report_gap(backend->producer, connection);
        backend->has_gap = false;
    }
    tw_connection_commit(connection, 0);
    tw_connection_transmit(connection);
    tw_protocol_update(backend->producer, connection);
    tw_connection_transmit(connection);
    if (connection->phase == TW_CONNECTION_SETTLED) {
        tw_backoff_reset(&backend->backoff);
        backend->lost_at_ms = 0;
    }
}

int tw_backend_watch(const struct tw_backend *backend, struct pollfd *watched) {
    const struct tw_connection *connection = backend->connection;
    *watched = (struct pollfd){.fd = -1};
    if (connection && connection->is_broken)
        return 0;
    if (!is_plugged_in(backend)) {
        const uint64_t now_ms = tw_monotonic_ms();
        if (!backend->has_address)
            return -1;
        return now_ms < backend->retry_at_ms ? (int)(backend->retry_at_ms - now_ms) : 0;
    }
    *watched = (struct pollfd){.fd = connection->socket.fd,
                               .events = backend->outbox.size ? POLLIN | POLLOUT : POLLIN};
    return tw_registry_next_instance(&backend->producer->registry, connection, NULL) ? TICK_MS : -1;
}

bool tw_backend_is_settled(const struct tw_backend *backend) {
    if (!is_plugged_in(backend))
        return backend->is_absent || !backend->has_address;
    return !backend->connection->is_broken && backend->connection->phase == TW_CONNECTION_SETTLED &&
           backend->connection->synced_version == backend->producer->registry.version;
}

/* A thread that never traces again keeps its reference, but need not keep the memory. */
void tw_backend_close(struct tw_backend *backend) {
    backend->has_address = false;
    if (!backend->connection)
        return;
    struct tw_connection *connection = tw_connection_ref(backend->connection);
    drop_connection(backend);
    tw_arbiter_disown(&connection->arbiter);
    tw_connection_unref(connection);
}

int tw_backend_send_now(struct tw_backend *backend, enum tw_method method,
                        struct tw_message arguments) {
    if (!tw_latch_enter(&backend->latch))
        return -ENOTCONN;
    const int rc = tw_connection_send_now(backend->connection, method, arguments);
    tw_latch_leave(&backend->latch);
    return rc;
}

void tw_backend_say_goodbye(struct tw_backend *backend) {
    if (!tw_latch_enter(&backend->latch))
        return;
    tw_connection_say_goodbye(backend->connection);
    tw_latch_leave(&backend->latch);
}

static bool is_carrying(struct tw_backend *backend) {
    if (!tw_latch_enter(&backend->latch))
        return false;
    const bool is_carried = atomic_load(&backend->connection->is_carried);
    tw_latch_leave(&backend->latch);
    return is_carried;
}

/* The caller knocks for itself, so that a busy SDK's thread cannot hold it up for nothing. */
void tw_backend_await_hand_over(struct tw_backend *backend) {
    if (!is_carrying(backend))
        return;
    int fd = tw_socket_connect(&backend->address);
    if (fd < 0 && fd != -EAGAIN)
        return;
    tw_close_slot(&fd);
    const uint64_t deadline_ms = tw_monotonic_ms() + LAST_HAND_OVER_MS;
    while (is_carrying(backend) && tw_monotonic_ms() < deadline_ms)
        tw_pause_briefly();
}

void tw_backend_disown(struct tw_backend *backend) {
    tw_latch_forget_borrowers(&backend->latch);
    if (backend->connection)
        tw_connection_disown(backend->connection);
}

/* By the parent's binding, so that nothing need be awaited. */
static bool introduce_child(struct tw_backend *backend, struct tw_connection *ours) {
    const struct tw_connection *parents = backend->connection;
    if (parents->phase < TW_CONNECTION_INTRODUCED ||
        tw_descriptor_take(&ours->socket, tw_socket_connect(&backend->address)) < 0)
        return false;
    ours->binding = parents->binding;
    tw_protocol_introduce(backend->producer, ours);
    return !ours->is_broken;
}

/* The child shares the outage, with memory of its own. */
static bool carry_child(struct tw_backend *backend, struct tw_connection *ours) {
    if (!ours->origin.is_known ||
        tw_connection_make_memory(ours, backend->producer->shm_bytes) < 0 ||
        !tw_connection_has_files(ours))
        return false;
    memcpy(ours->announced, backend->connection->announced, sizeof ours->announced);
    tw_connection_carry(ours);
    backend->lost_at_ms = tw_monotonic_ms();
    return true;
}

/* After any failure the parent's broken connection stays, for the SDK's thread to clear away. */
void tw_backend_resume(struct tw_backend *backend) {
    struct tw_connection *parents = backend->connection;
    if (!backend->has_address)
        return;
    tw_backend_init(backend, backend->producer, backend->doorbell);
    struct tw_connection *ours = parents ? new_connection(backend) : NULL;
    if (!ours)
        return;
    ours->origin = parents->origin;
    if (!introduce_child(backend, ours) && !carry_child(backend, ours)) {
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
