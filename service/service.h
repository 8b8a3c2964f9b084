/* The whole service, put together: the daemon runs one on its main thread, libtracewire-embed on
 * a thread of its own. */
#pragma once

#include "service/recovery/recovery.h"
#include "service/remote/lobby.h"
#include "service/transport/listener.h"
#include "service/transport/ports/ports.h"

enum {
    TW_DEFAULT_MAX_SESSIONS = 256,
    TW_DEFAULT_MAX_PRODUCERS = 10000,
    TW_MAX_LISTENERS = 16,
};

enum tw_peer_kind {
    TW_PEER_PRODUCER,
    TW_PEER_CONSUMER,
    TW_PEER_REMOTE_PRODUCER, /* over plain TCP */
    TW_PEER_REMOTE_CONSUMER, /* over TLS, once the lobby is open */
    TW_N_PEER_KINDS,
};

struct tw_service_options {
    struct tw_limits limits;
    bool is_daemon; /* it logs, and its sessions outlive it */
    bool has_catalog;
    struct tw_retention retention;
};

struct tw_service {
    struct tw_loop loop;
    struct tw_broker broker;
    struct tw_recovery recovery; /* a daemon's */
    struct tw_lobby lobby;
    struct tw_listener *listeners[TW_MAX_LISTENERS];
    size_t n_listeners;
    struct tw_connections producers, consumers;
    struct tw_timer closing;
    uint64_t closing_deadline_ms;
};

/* After a success, tw_service_stop() and tw_service_run() must both be called, in either order. */
int tw_service_init(struct tw_service *service, const struct tw_service_options *options,
                    struct tw_error *error);

int tw_service_open_lobby(struct tw_service *service, struct tw_lobby_options options,
                          struct tw_error *error);

int tw_service_listen(struct tw_service *service, enum tw_peer_kind kind,
                      const struct tw_endpoint *endpoint, struct tw_error *error);

/* Takes over a connected, non-blocking socket. */
void tw_service_adopt(struct tw_service *service, enum tw_peer_kind kind, int fd);

/* Ends every session, and gives files and consumers a moment to take their data. */
void tw_service_stop(struct tw_service *service);

/* Returns when the service has stopped and released everything. */
void tw_service_run(struct tw_service *service);
