/* One consumer's calls that reach the catalog, of which one at a time may be open. */
#pragma once

#include "service/sessions/model.h"
#include "service/transport/calls.h"

/* All zeros at first, but for the first two. */
struct tw_catalog_calls {
    struct tw_connection *connection;
    struct tw_broker *broker;
    struct tw_catalog_query *query;
    enum tw_method method;
    uint64_t request_id;
};

bool tw_catalog_calls_handle(struct tw_catalog_calls *calls, const struct tw_call *call);

/* The connection has room again. */
void tw_catalog_calls_resume(struct tw_catalog_calls *calls);

void tw_catalog_calls_end(struct tw_catalog_calls *calls);
