/* The producer port on a network, where nobody is authenticated and no memory can be shared. */
#pragma once

#include "service/transport/ports/ports.h"

/* Like tw_serve_producer(), for a TCP socket. It serves RelayPort too. */
void tw_serve_remote_producer(struct tw_broker *broker, struct tw_connections *clients, int fd);
