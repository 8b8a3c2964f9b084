/* Requests on a bus, for the files of this folder. */
#pragma once

#include <nats/nats.h>

#include "consumer/fleet/bus/bus.h"
#include "proto/span.h"

/* It may arrive more than once. */
struct tw_bus_request {
    const char *subject;
    struct tw_span payload;
    enum tw_bus_stream stream; /* that it concerns, for messages */
    const char *message_id;    /* for de-duplication, or NULL */
    uint64_t deadline_ms;      /* set by the first sending */
};

#define TW_AUTO_REPLY TW_AUTO(tw_bus_reply_drop)

static inline void tw_bus_reply_drop(natsMsg **slot) {
    natsMsg_Destroy(*slot);
}

/* Sends until there is a reply, which may be the server's word that nobody listens. */
int tw_bus_exchange(struct tw_bus *bus, struct tw_bus_request *request, natsMsg **reply,
                    struct tw_error *error);

/* Waits a little before the next exchange, or fails if the request's time is up. */
int tw_bus_pause(struct tw_bus *bus, const struct tw_bus_request *request, struct tw_error *error);

/* NULL for an operator. */
const char *tw_bus_host(const struct tw_bus *bus);
