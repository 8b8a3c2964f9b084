/* One consumer's calls that name a session, which need not be its own.
 *
 * Later requests are not held up meanwhile, as pings are among them; and a caller behind ssh or a
 * forwarder looks like a local one. */
#pragma once

#include "service/recorder/errand.h"
#include "service/transport/calls.h"

/* All zeros at first, but for the first two. */
struct tw_named_calls {
    struct tw_connection *connection;
    struct tw_client *consumer;
    struct tw_errand errand;
    struct tw_ticket errand_ticket;
    bool has_errand;
};

bool tw_named_calls_handle(struct tw_named_calls *calls, const struct tw_call *call);

/* Before the consumer is closed. */
void tw_named_calls_end(struct tw_named_calls *calls);
