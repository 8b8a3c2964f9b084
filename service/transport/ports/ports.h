/* The two kinds of client. Each function takes over a connected socket, and serves it until it
 * closes: it turns calls into requests to the service, and the service's events into replies. */
#pragma once

#include "service/sessions/model.h"
#include "service/transport/calls.h"

void tw_serve_producer(struct tw_broker *broker, struct tw_connections *clients, int fd);

void tw_serve_consumer(struct tw_broker *broker, struct tw_connections *clients,
                       struct tw_peer *peer);
