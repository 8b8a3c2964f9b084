#include "service/service.h"

#include <errno.h>

#include "common/base/clock.h"
#include "service/relay/port.h"
#include "service/sessions/sessions.h"

enum {
    CLOSING_GRACE_MS = 3000,
    CLOSING_CHECK_MS = 5,
    SPARE_CONNECTIONS = 256, /* for clients that only ask, or that are about to be told no */
};

static void on_catalog_failure(struct tw_loop *loop, const struct tw_error *failure) {
    tw_broker_notify(
        &TW_CONTAINER_OF(loop, struct tw_service, loop)->broker, "%s%s",
        failure->code == -EUCLEAN ? "" : "tracing goes on, but the catalog has fallen behind: ",
        failure->text);
}

static bool has_room(struct tw_service *service, bool is_producer) {
    const struct tw_limits *limits = &service->broker.limits;
    const size_t count = is_producer ? service->producers.count : service->consumers.count;
    const size_t limit = is_producer ? limits->max_producers : 2 * (size_t)limits->max_sessions;
    if (count < limit + SPARE_CONNECTIONS)
        return true;
    tw_log(&service->loop, TW_LOG_WARNING, "refused a connection, as %zu are open; raise %s", count,
           is_producer ? "--max-producers" : "--max-sessions");
    return false;
}

static void serve_consumer(struct tw_service *service, struct tw_peer *peer) {
    if (has_room(service, false)) {
        tw_serve_consumer(&service->broker, &service->consumers, peer);
        return;
    }
    tw_audit_refusal(&service->broker, &peer->principal, NULL, "connect",
                     "too many consumers are connected; raise --max-sessions");
    tw_peer_close(peer);
}

static void admit_remote_consumer(struct tw_lobby *lobby, struct tw_peer *peer) {
    serve_consumer(TW_CONTAINER_OF(lobby, struct tw_service, lobby), peer);
}

int tw_service_open_lobby(struct tw_service *service, struct tw_lobby_options options,
                          struct tw_error *error) {
    return tw_lobby_open(&service->lobby, &service->broker, options, &service->consumers,
                         admit_remote_consumer, error);
}

static void accept_producer(void *context, int fd) {
    struct tw_service *service = context;
    if (has_room(service, true))
        tw_serve_producer(&service->broker, &service->producers, fd);
    else
        close(fd);
}

static void accept_remote_producer(void *context, int fd) {
    struct tw_service *service = context;
    if (has_room(service, true))
        tw_serve_remote_producer(&service->broker, &service->producers, fd);
    else
        close(fd);
}

static void accept_consumer(void *service, int fd) {
    struct tw_peer peer = tw_peer_of_socket(fd);
    serve_consumer(service, &peer);
}

static void accept_remote_consumer(void *service, int fd) {
    tw_handshake_begin(&((struct tw_service *)service)->lobby, fd);
}

static void (*const acceptors[TW_N_PEER_KINDS])(void *service, int fd) = {
    [TW_PEER_PRODUCER] = accept_producer,
    [TW_PEER_CONSUMER] = accept_consumer,
    [TW_PEER_REMOTE_PRODUCER] = accept_remote_producer,
    [TW_PEER_REMOTE_CONSUMER] = accept_remote_consumer,
};

void tw_service_adopt(struct tw_service *service, enum tw_peer_kind kind, int fd) {
    acceptors[kind](service, fd);
}

static void note_outsider(void *context, uid_t uid) {
    struct tw_service *service = context;
    const struct tw_principal user = tw_principal_of_uid(uid);
    tw_log(&service->loop, TW_LOG_WARNING,
           "refused uid %u on an abstract socket; let one of its groups in with --consumer-group "
           "or --set-socket-permissions",
           uid);
    tw_audit_refusal(&service->broker, &user, NULL, "connect",
                     "the socket is not open to this user");
}

static bool free_descriptor(void *context) {
    struct tw_service *service = context;
    if (tw_handshake_evict(&service->lobby))
        return true;
    tw_broker_notify(&service->broker,
                     "the service had no descriptor to accept a client with, so a producer's "
                     "events may be missing; raise the limit on open files (ulimit -n)");
    return false;
}

int tw_service_listen(struct tw_service *service, enum tw_peer_kind kind,
                      const struct tw_endpoint *endpoint, struct tw_error *error) {
    if (service->n_listeners == TW_MAX_LISTENERS)
        return tw_error_set(error, -E2BIG, "there are too many sockets; name at most %d",
                            TW_MAX_LISTENERS);
    struct tw_listener **slot = &service->listeners[service->n_listeners];
    const struct tw_listener_events events = {acceptors[kind], note_outsider, free_descriptor};
    const int rc = kind == TW_PEER_REMOTE_PRODUCER || kind == TW_PEER_REMOTE_CONSUMER
                       ? tw_listener_new_on_network(slot, &service->loop, endpoint->name, events,
                                                    service, error)
                       : tw_listener_new(slot, &service->loop, endpoint, events, service, error);
    service->n_listeners += rc == 0;
    return rc;
}

static bool has_data_to_hand_over(const struct tw_service *service) {
    for (const struct tw_connection *each = service->consumers.list; each; each = each->next)
        if (!tw_connection_is_delivered(each))
            return true;
    return service->broker.sessions != NULL;
}

static void on_closing(struct tw_timer *timer) {
    struct tw_service *service = TW_CONTAINER_OF(timer, struct tw_service, closing);
    if (!service->broker.is_closing) {
        while (service->n_listeners > 0)
            tw_listener_close(service->listeners[--service->n_listeners]);
        tw_lobby_close(&service->lobby);
        tw_recovery_stop(&service->recovery);
        tw_broker_close(&service->broker);
        service->closing_deadline_ms = tw_monotonic_ms() + CLOSING_GRACE_MS;
    }
    if (has_data_to_hand_over(service) && tw_monotonic_ms() < service->closing_deadline_ms) {
        tw_timer_start(timer, CLOSING_CHECK_MS);
        return;
    }
    tw_broker_abandon_sessions(&service->broker); /* first, or their consumers would free them */
    while (service->consumers.list)
        tw_connection_close(service->consumers.list);
    while (service->producers.list)
        tw_connection_close(service->producers.list);
    tw_catalog_close(service->broker.catalog);
    service->broker.catalog = NULL;
}

void tw_service_stop(struct tw_service *service) {
    tw_timer_soon(&service->closing);
}

static void admit_consumers(struct tw_recovery *recovery) {
    const struct tw_service *service = TW_CONTAINER_OF(recovery, struct tw_service, recovery);
    for (struct tw_connection *each = service->consumers.list; each; each = each->next)
        tw_connection_pause(each, false);
}

static int explain_shortage(int code, struct tw_error *error) {
    return tw_error_set(error, code,
                        "cannot start the service: %s; raise the limits on memory, threads and "
                        "open files",
                        strerror(-code));
}

static int open_parts(struct tw_service *service, const struct tw_service_options *options,
                      struct tw_error *error) {
    int rc = tw_broker_init(&service->broker, &service->loop, options->limits);
    if (rc < 0)
        return explain_shortage(rc, error);
    if (options->is_daemon &&
        (rc = tw_recovery_init(&service->recovery, &service->broker, error)) < 0)
        return rc;
    if (options->has_catalog)
        rc = tw_catalog_new(&service->broker.catalog, &service->loop,
                            options->is_daemon ? "daemon" : "private", options->retention,
                            on_catalog_failure);
    return rc < 0 ? explain_shortage(rc, error) : 0;
}

int tw_service_init(struct tw_service *service, const struct tw_service_options *options,
                    struct tw_error *error) {
    *service = (struct tw_service){.loop.logs = options->is_daemon};
    int rc = tw_loop_init(&service->loop);
    if (rc < 0)
        return explain_shortage(rc, error);
    tw_timer_init(&service->closing, &service->loop, on_closing);
    if ((rc = open_parts(service, options, error)) < 0) {
        tw_service_stop(service);
        tw_service_run(service); /* which only releases */
        return rc;
    }
    if (options->is_daemon)
        tw_recovery_begin(&service->recovery, admit_consumers);
    return 0;
}

void tw_service_run(struct tw_service *service) {
    tw_loop_run(&service->loop);
    tw_broker_deinit(&service->broker);
    tw_loop_deinit(&service->loop);
    tw_recovery_deinit(&service->recovery);
}
