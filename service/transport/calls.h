/* Requests and replies on a connection, and the binding of ports. */
#pragma once

#include "service/transport/connection.h"

struct tw_call {
    enum tw_method method;
    uint64_t request_id;
    bool wants_reply;
    struct tw_span arguments; /* valid during the call */
};

/* Binds a port, or passes a call to the connection's role. */
void tw_calls_handle_frame(struct tw_connection *connection, struct tw_span body);

/* A request that is still to be answered. All zeros is none. */
struct tw_ticket {
    uint64_t request_id;
    bool is_open;
};

static inline struct tw_ticket tw_ticket_for(const struct tw_call *call) {
    return (struct tw_ticket){call->request_id, call->wants_reply};
}

/* These do nothing for a ticket that is not open, and close it unless `kind` is TW_REPLY_MORE. */
void tw_reply(struct tw_connection *connection, struct tw_ticket *ticket, enum tw_reply_kind kind,
              struct tw_message result);

void tw_reply_encoded(struct tw_connection *connection, struct tw_ticket *ticket,
                      enum tw_reply_kind kind, struct tw_span result);

/* The one successful reply to a call. Returns true, for `handle` to pass on. */
bool tw_answer(struct tw_connection *connection, const struct tw_call *call,
               struct tw_message result);
