/* The producer's side of the conversation on a connection: bind, introduce, then obey commands.
 * It runs on the SDK's thread. A failure marks the connection broken. */
#pragma once

#include "producer/sdk/guest/identity.h"
#include "producer/sdk/source/registry.h"

/* What this process offers to every service that it connects to. */
struct tw_producer {
    struct tw_identity identity;
    struct tw_registry registry;
    struct tw_interceptors interceptors;
    size_t shm_bytes;
    const char *notice; /* a problem with the settings, for each session to show; or NULL */
    int (*allow_session)(const struct tw_session_request *request);
    void *user;
    bool is_attach_wanted;   /* a service has asked for the attach server during this turn */
    _Atomic bool is_exiting; /* so a connection that is made from now on starts with its goodbye */
};

/* Asks for the service's ports. The introduction follows their replies. */
void tw_protocol_bind(struct tw_connection *connection);

/* Makes the shared memory and sends everything that the service needs to know, in one burst that
 * awaits no reply. A carried connection only offers its memory, and goes on if that is accepted.
 * The connection has its binding. Safe in a signal handler. */
void tw_protocol_introduce(const struct tw_producer *producer, struct tw_connection *connection);

/* Queues whatever has changed in the registry since the service last heard. */
void tw_protocol_update(const struct tw_producer *producer, struct tw_connection *connection);

/* Queues a notice, for each session on the connection, that the host closed the one before it. */
void tw_protocol_report_gap(const struct tw_producer *producer, struct tw_connection *connection);

/* Reads from the socket once, and acts on each whole frame. */
void tw_protocol_receive(struct tw_producer *producer, struct tw_connection *connection);
