/* An operation: one call of the public API, from being queued until its caller is told the result.
 * Its consumer owns it.
 *
 * It is a chain of steps. A step either finishes the operation, makes one call whose reply handler
 * is the next step, or sets `resume` to wait for a condition. So no reply can outlive it. */
#pragma once

#include "consumer/client/consumer.h"

struct tw_operation;

typedef void tw_step(struct tw_operation *operation);

struct tw_operation {
    /* Set by whoever submits it. */
    tw_step *begin;
    tw_consumer_callback *done;
    void *user;
    bool needs_session;
    bool needs_no_session;
    bool holds_queue;      /* later operations wait until it has finished */
    bool gives_on_failure; /* the result has data even then */
    struct tw_error error; /* if set, it fails with this in its turn and never begins */
    uint64_t number;       /* arguments, as its kind needs them */
    struct tw_bytes bytes;
    bool has_fd;
    int fd;
    tw_consumer_sink *sink;
    struct tw_consumer_download *download; /* the caller's */

    struct tw_consumer *consumer;
    tw_step *resume; /* tried after each step of the link; clears itself when it moves on */
    uint64_t resume_at_ms;
    tw_step *when_settled;
    struct tw_bytes result;
    struct tw_operation *prev, *next;
};

/* Queues a copy of `request`, taking over its buffers and descriptor whatever happens. Without a
 * `done` it then dispatches until the operation has finished. */
int tw_operation_submit(struct tw_consumer *consumer, struct tw_operation *request);

/* Fails the operation if the service lacks the method. */
void tw_operation_call(struct tw_operation *operation, enum tw_method method,
                       struct tw_message arguments, tw_reply_handler *handler);

/* Goes on with `next` once all that the service has to say about the earlier calls has come. */
void tw_operation_settle(struct tw_operation *operation, tw_step *next);

/* For a request that is not submitted yet: these set its error if they fail. `fd` may be NULL. */
void tw_operation_copy_fd(struct tw_operation *request, const int *fd);

void tw_operation_copy_arguments(struct tw_operation *request, struct tw_message arguments);

/* Calls the method with what tw_operation_copy_arguments() kept. `scratch` is an empty message of
 * the same type, which must have no repeated field. */
void tw_operation_call_copied(struct tw_operation *operation, enum tw_method method,
                              struct tw_message scratch, tw_reply_handler *handler);

/* A reply handler's whole work, where the replies join into the result. */
void tw_operation_add_part(struct tw_operation *operation, enum tw_reply_kind kind,
                           struct tw_span part);

/* Hands data to the sink. If that gives up, the link has failed and this returns false. */
bool tw_operation_deliver(struct tw_operation *operation, struct tw_span data);

/* These tell the caller and free the operation. */
void tw_operation_finish(struct tw_operation *operation);

void tw_operation_fail(struct tw_operation *operation, int code, const char *format, ...)
    TW_PRINTF(3, 4);

/* Fails with the service's own words, made safe to print. */
void tw_operation_fail_quoting(struct tw_operation *operation, int code, const char *lead,
                               struct tw_span reason);

/* For one that was waiting on a session which the consumer no longer has. */
void tw_operation_fail_orphaned(struct tw_operation *operation);

/* Resumes the operations that wait, and begins those whose turn has come. */
void tw_operations_advance(struct tw_consumer *consumer);

void tw_operations_fail_all(struct tw_consumer *consumer, const struct tw_error *error);

static inline struct tw_consumer_result tw_result_of(const struct tw_error *error,
                                                     struct tw_span data) {
    const bool has_failed = error && error->code < 0;
    return (struct tw_consumer_result){.code = has_failed ? error->code : 0,
                                       .message = has_failed ? error->text : "",
                                       .data = data.data,
                                       .data_size = data.size};
}
