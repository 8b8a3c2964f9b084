/* A consumer: a link, the state of its one session, and the operations in progress. The caller owns
 * it, and uses it from one thread at a time. */
#pragma once

#include "consumer/client/link.h"
#include "consumer/client/operations/events.h"
#include "consumer/include/tracewire-consumer.h"

enum tw_session_phase {
    TW_PHASE_NONE,
    TW_PHASE_REQUESTED, /* the service may still refuse it */
    TW_PHASE_LIVE,
    TW_PHASE_ENDED,
};

struct tw_client_session {
    enum tw_session_phase phase;
    bool needs_start; /* it is deferred */
    bool has_started;
    bool is_being_read;
    bool is_followed;        /* by the latest read */
    uint64_t end_request_id; /* of the call that is answered when it ends */
    uint64_t trace_offset;   /* of the next piece of a held session's trace */
    struct tw_kept_events events;
    struct tw_error ending; /* the code is 0 unless it was refused or cut short */
};

struct tw_consumer {
    struct tw_consumer_options options; /* without its strings */
    struct tw_embed *private_service;
    int producer_fd; /* a copy of the SDK's socket to that service, or -1 */
    struct tw_link link;
    struct tw_client_session session;
    uint64_t subscribed_events; /* these two are masks of enum tw_consumer_event */
    uint64_t kept_events;
    bool has_reported_failure;
    bool is_dispatching;
    bool is_blocked; /* the caller waits for an operation */

    struct tw_operation *queued; /* not begun, oldest first */
    struct tw_operation *active;

    struct tw_consumer_result last_result; /* points into the next two */
    struct tw_error last_error;
    struct tw_bytes last_data;
};

/* Calls one of the callbacks in the consumer's options, if it is set. `error` may be NULL. */
void tw_consumer_notify(const struct tw_consumer *consumer, tw_consumer_callback *callback,
                        const struct tw_error *error, struct tw_span data);

/* Forgets all about the session, and has one in this phase instead. */
void tw_consumer_reset_session(struct tw_consumer *consumer, enum tw_session_phase phase);

/* Ends a live session, and tells `on_stop`. `error` is NULL for an orderly end. */
void tw_consumer_end_session(struct tw_consumer *consumer, const struct tw_error *error);
