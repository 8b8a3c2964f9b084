/* One consumer's calls that read its trace, and that carry its session across an outage. */
#pragma once

#include "service/sessions/model.h"
#include "service/transport/calls.h"

struct tw_stream_calls {
    struct tw_connection *connection;
    struct tw_client *consumer;
    struct tw_stream stream;
    struct tw_outlet outlet; /* in its place, for a session with a grace period */
    struct tw_ticket reading;
    bool reads_records; /* ReadTrace rather than ReadBuffers */
    bool awaits_room;
};

void tw_stream_calls_init(struct tw_stream_calls *calls, struct tw_connection *connection,
                          struct tw_client *consumer);

bool tw_stream_calls_handle(struct tw_stream_calls *calls, const struct tw_call *call);

/* The connection has room again. */
void tw_stream_calls_resume(struct tw_stream_calls *calls);

/* The connection has ended. */
void tw_stream_calls_end(struct tw_stream_calls *calls);
