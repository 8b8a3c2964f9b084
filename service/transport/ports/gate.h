/* Where connections and calls meet service/access: nothing reaches a handler but through here. */
#pragma once

#include "service/sessions/model.h"
#include "service/transport/calls.h"

/* One consumer's. All zeros at first, but for the first two. */
struct tw_gate {
    struct tw_connection *connection;
    struct tw_broker *broker;
    bool has_counted; /* the connection against its user's quota */
    bool is_surplus;  /* kept only so that its calls can be told why they fail */
    bool is_unwanted;
    struct tw_error refusal; /* of a surplus one */
};

/* These two take a connection that has just been opened, and may close it. */
void tw_gate_admit_consumer(struct tw_gate *gate);

void tw_gate_admit_producer(struct tw_broker *broker, struct tw_connection *connection);

/* False if the call has been refused, and answered. */
bool tw_gate_pass(struct tw_gate *gate, const struct tw_call *call);
