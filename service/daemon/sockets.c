#include "service/daemon/sockets.h"

#include "common/ipc/socket.h"
#include "common/system/process.h"
#include "common/text/text.h"

#define INHERITED_PRODUCER "ANDROID_SOCKET_traced_producer"
#define INHERITED_CONSUMER "ANDROID_SOCKET_traced_consumer"

enum {
    FIRST_ACTIVATED_FD = 3
};

static int listen_on_network(struct tw_service *service, enum tw_peer_kind kind, const char *name,
                             struct tw_error *error) {
    const struct tw_endpoint endpoint = {.name = name};
    const int rc = tw_service_listen(service, kind, &endpoint, error);
    if (rc < 0)
        return rc;
    const struct tw_tcp_name bound = tw_listener_name(service->listeners[service->n_listeners - 1]);
    if (kind == TW_PEER_REMOTE_CONSUMER)
        tw_log(&service->loop, TW_LOG_INFO, "listening on %s for remote consumers", bound.text);
    else
        tw_log(&service->loop, TW_LOG_WARNING,
               "accepting remote producers on %s WITHOUT authentication or encryption: whoever "
               "can reach it can add events, fire triggers and read data source configs",
               bound.text);
    return 0;
}

static int listen_on_inherited(struct tw_service *service, const struct tw_flags *flags,
                               struct tw_error *error) {
    struct tw_endpoint producer = flags->producer, consumer = flags->consumer;
    producer.name = INHERITED_PRODUCER;
    consumer.name = INHERITED_CONSUMER;
    producer.inherited_fd = tw_descriptor_from(INHERITED_PRODUCER);
    consumer.inherited_fd = tw_descriptor_from(INHERITED_CONSUMER);
    if (producer.inherited_fd < 0 || consumer.inherited_fd < 0)
        return tw_error_set(error, -EINVAL,
                            "inherited sockets come as a pair; set both " INHERITED_PRODUCER
                            " and " INHERITED_CONSUMER " to descriptor numbers, or neither");
    const int rc = tw_service_listen(service, TW_PEER_PRODUCER, &producer, error);
    return rc < 0 ? rc : tw_service_listen(service, TW_PEER_CONSUMER, &consumer, error);
}

/* LISTEN_PID tells whether the sockets are meant for us, or for a process that we descend from. */
static bool is_activated(void) {
    return tw_descriptor_from("LISTEN_PID") == getpid() && tw_descriptor_from("LISTEN_FDS") > 0;
}

static int refuse_activation(struct tw_error *error) {
    return tw_error_set(
        error, -EINVAL,
        "the service manager must pass sockets named 'producer' and 'consumer', and no others; "
        "set FileDescriptorName= in each socket unit, and start them both");
}

/* Socket activation as systemd does it: descriptors from 3 up, and their names in that order. */
static int listen_on_activated(struct tw_service *service, const struct tw_flags *flags,
                               struct tw_error *error) {
    const char *variable = getenv("LISTEN_FDNAMES");
    TW_AUTO_FREE char *names = strdup(variable ? variable : "");
    if (!names)
        return tw_error_no_memory(error);
    const int count = tw_descriptor_from("LISTEN_FDS");
    int n_producers = 0;
    char *rest = names;
    for (int i = 0; i < count; i++) {
        const char *name = strsep(&rest, ":");
        const bool is_producer = name && strcmp(name, "producer") == 0;
        if (!is_producer && !(name && strcmp(name, "consumer") == 0))
            return refuse_activation(error);
        struct tw_endpoint endpoint = is_producer ? flags->producer : flags->consumer;
        endpoint.name = is_producer ? "the producer socket" : "the consumer socket";
        endpoint.inherited_fd = FIRST_ACTIVATED_FD + i;
        const int rc = tw_service_listen(service, is_producer ? TW_PEER_PRODUCER : TW_PEER_CONSUMER,
                                         &endpoint, error);
        if (rc < 0)
            return rc;
        n_producers += is_producer;
    }
    if (n_producers == 0 || n_producers == count)
        return refuse_activation(error);
    tw_log(&service->loop, TW_LOG_INFO, "listening on %d sockets from the service manager", count);
    if (flags->consumer.group != (gid_t)-1)
        tw_log(&service->loop, TW_LOG_WARNING,
               "flags do not change who may open the service manager's socket files; set "
               "SocketGroup= and SocketMode= in the socket units");
    return 0;
}

/* An entry of the variable. Those that a flag names as well are opened with the flags. */
static int listen_for_producers(struct tw_service *service, const struct tw_flags *flags,
                                const char *name, bool *relays, struct tw_error *error) {
    struct tw_address address;
    if (tw_address_parse(&address, name) != -EAFNOSUPPORT) {
        struct tw_endpoint endpoint = flags->producer;
        endpoint.name = name;
        return tw_service_listen(service, TW_PEER_PRODUCER, &endpoint, error);
    }
    *relays = true;
    for (size_t i = 0; i < flags->relay.count; i++)
        if (strcmp(flags->relay.names[i], name) == 0)
            return 0;
    if (flags->relays_on_all)
        return listen_on_network(service, TW_PEER_REMOTE_PRODUCER, name, error);
    return tw_error_set(error, -EPERM,
                        "%s is a network address, and the producer protocol cannot authenticate or "
                        "encrypt; pass --enable-relay-endpoint to serve it all the same",
                        tw_printable(tw_span_of_text(name)).text);
}

static int listen_on_names(struct tw_service *service, const struct tw_flags *flags, bool *relays,
                           struct tw_error *error) {
    TW_AUTO_FREE char *names = strdup(tw_producer_socket_name());
    int rc = names ? 0 : tw_error_no_memory(error);
    for (char *rest = names, *name; rc == 0 && (name = strsep(&rest, ","));)
        rc = listen_for_producers(service, flags, name, relays, error);
    struct tw_endpoint consumer = flags->consumer;
    consumer.name = tw_consumer_socket_name();
    if (rc == 0)
        rc = tw_service_listen(service, TW_PEER_CONSUMER, &consumer, error);
    if (rc == 0)
        tw_log(&service->loop, TW_LOG_INFO, "listening on %s for producers and on %s for consumers",
               tw_producer_socket_name(), consumer.name);
    return rc;
}

int tw_sockets_open(struct tw_service *service, const struct tw_flags *flags,
                    struct tw_error *error) {
    int rc = flags->lobby.folder ? tw_service_open_lobby(service, flags->lobby, error) : 0;
    for (size_t i = 0; rc == 0 && i < flags->listen.count; i++)
        rc = listen_on_network(service, TW_PEER_REMOTE_CONSUMER, flags->listen.names[i], error);
    for (size_t i = 0; rc == 0 && i < flags->relay.count; i++)
        rc = listen_on_network(service, TW_PEER_REMOTE_PRODUCER, flags->relay.names[i], error);
    if (rc < 0)
        return rc;
    bool relays = flags->relay.count > 0;
    if (is_activated())
        rc = listen_on_activated(service, flags, error);
    else if (getenv(INHERITED_PRODUCER) || getenv(INHERITED_CONSUMER))
        rc = listen_on_inherited(service, flags, error);
    else
        rc = listen_on_names(service, flags, &relays, error);
    if (rc == 0 && flags->relays_on_all && !relays)
        tw_log(&service->loop, TW_LOG_WARNING,
               "--enable-relay-endpoint has no effect; add a HOST:PORT "
               "to " TW_PRODUCER_SOCKET_VARIABLE);
    return rc;
}
