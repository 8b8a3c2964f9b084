#include "consumer/client/operation.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <utlist.h>

#include "common/text/text.h"

enum {
    MAX_ANSWER_BYTES = 1 << 30
};

static void release(struct tw_operation *operation) {
    tw_bytes_deinit(&operation->bytes);
    tw_bytes_deinit(&operation->result);
    if (operation->has_fd)
        tw_close_slot(&operation->fd);
}

static void keep_result(struct tw_consumer *consumer, struct tw_operation *operation) {
    tw_bytes_deinit(&consumer->last_data);
    consumer->last_error = operation->error;
    consumer->last_data = operation->result;
    operation->result = (struct tw_bytes){0};
    consumer->last_result =
        tw_result_of(&consumer->last_error, tw_bytes_span(&consumer->last_data));
}

static int block(struct tw_consumer *consumer) {
    consumer->is_blocked = true;
    while (consumer->is_blocked)
        tw_consumer_dispatch(consumer, -1);
    return consumer->last_result.code;
}

int tw_operation_submit(struct tw_consumer *consumer, struct tw_operation *request) {
    const bool would_deadlock = !request->done && consumer->is_dispatching;
    struct tw_operation *operation = would_deadlock ? NULL : malloc(sizeof *operation);
    if (!operation) {
        if (!request->done && !would_deadlock) {
            tw_error_no_memory(&request->error);
            tw_bytes_deinit(&request->result);
            keep_result(consumer, request);
        }
        release(request);
        return would_deadlock ? -EDEADLK : -ENOMEM;
    }
    *operation = *request;
    operation->consumer = consumer;
    if (operation->bytes.failed)
        tw_error_no_memory(&operation->error);
    DL_APPEND(consumer->queued, operation);
    tw_link_wake_at(&consumer->link, 0);
    return operation->done ? 0 : block(consumer);
}

void tw_operation_finish(struct tw_operation *operation) {
    struct tw_consumer *consumer = operation->consumer;
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it supposes it is on both lists */
    DL_DELETE(consumer->active, operation);
    if (consumer->link.refusal.code < 0)
        operation->error = consumer->link.refusal;
    consumer->link.refusal.code = 0;
    if (operation->result.failed)
        tw_error_no_memory(&operation->error);
    if (operation->error.code < 0 && !operation->gives_on_failure)
        tw_bytes_deinit(&operation->result);
    if (operation->done) {
        const struct tw_consumer_result result =
            tw_result_of(&operation->error, tw_bytes_span(&operation->result));
        operation->done(operation->user, &result);
    } else {
        keep_result(consumer, operation);
        consumer->is_blocked = false;
    }
    release(operation);
    free(operation);
}

void tw_operation_fail(struct tw_operation *operation, int code, const char *format, ...) {
    operation->error.code = code;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(operation->error.text, sizeof operation->error.text, format, arguments);
    va_end(arguments);
    tw_operation_finish(operation);
}

void tw_operation_fail_quoting(struct tw_operation *operation, int code, const char *lead,
                               struct tw_span reason) {
    TW_AUTO_BYTES struct tw_bytes text = {0};
    tw_text_append_printable(&text, reason.size ? reason : tw_span_of_text("see its log"));
    tw_operation_fail(operation, code, "%s%.*s", lead, TW_SPAN_FORMAT(tw_bytes_span(&text)));
}

void tw_operation_fail_orphaned(struct tw_operation *operation) {
    tw_operation_fail(operation, -ECANCELED, "the session was freed or detached");
}

void tw_operation_copy_fd(struct tw_operation *request, const int *fd) {
    if (!fd)
        return;
    request->has_fd = true;
    request->fd = fcntl(*fd, F_DUPFD_CLOEXEC, 0);
    if (request->fd < 0)
        tw_error_set(&request->error, -errno, "cannot duplicate `output_fd`: %s; %s",
                     strerror(errno), tw_remedy(-errno, "give an open descriptor"));
}

void tw_operation_copy_arguments(struct tw_operation *request, struct tw_message arguments) {
    tw_message_encode(&request->bytes, arguments);
    if (request->bytes.size > TW_FRAME_MAX_PAYLOAD)
        tw_error_set(&request->error, -EINVAL,
                     "the arguments take %zu bytes and the protocol carries %d; shorten them",
                     request->bytes.size, TW_FRAME_MAX_PAYLOAD);
}

void tw_operation_call_copied(struct tw_operation *operation, enum tw_method method,
                              struct tw_message scratch, tw_reply_handler *handler) {
    if (tw_message_decode(scratch, tw_bytes_span(&operation->bytes)))
        tw_operation_call(operation, method, scratch, handler);
    else
        tw_operation_fail(operation, -EINVAL, "the arguments cannot be encoded");
}

void tw_operation_call(struct tw_operation *operation, enum tw_method method,
                       struct tw_message arguments, tw_reply_handler *handler) {
    struct tw_link *link = &operation->consumer->link;
    if (tw_binding_has(&link->binding, method))
        tw_link_call(link, method, arguments, handler, operation);
    else
        tw_operation_fail(operation, -ENOTSUP,
                          "the service has no %s method; use a current tracewired in its place",
                          tw_method_name(method));
}

void tw_operation_add_part(struct tw_operation *operation, enum tw_reply_kind kind,
                           struct tw_span part) {
    tw_bytes_append(&operation->result, part.data, part.size);
    if (operation->result.size > MAX_ANSWER_BYTES)
        tw_link_fail_malformed(&operation->consumer->link, "answer of over 1 GiB");
    else if (kind == TW_REPLY_FAILED)
        tw_operation_fail(operation, -EIO, "the service refused the query; see its log");
    else if (kind == TW_REPLY_LAST)
        tw_operation_finish(operation);
}

/* A stream cannot be cancelled, so a sink that gives up takes the link with it. */
bool tw_operation_deliver(struct tw_operation *operation, struct tw_span data) {
    const int rc = data.size ? operation->sink(operation->user, data.data, data.size) : 0;
    if (rc < 0)
        tw_link_fail(&operation->consumer->link, rc, "cannot write the trace: %s", strerror(-rc));
    return rc >= 0;
}

static void on_second_echo(void *context, enum tw_reply_kind kind, struct tw_span reply) {
    (void)reply;
    struct tw_operation *operation = context;
    if (kind != TW_REPLY_MORE)
        operation->when_settled(operation);
}

static void on_first_echo(void *context, enum tw_reply_kind kind, struct tw_span reply) {
    (void)reply;
    if (kind != TW_REPLY_MORE)
        tw_operation_call(context, TW_RPC_GET_TRACE_STATS, TW_NO_MESSAGE, on_second_echo);
}

/* Perfetto's service sends refusals and events late, from a queue that most replies overtake.
 * The reply about statistics goes through that queue too. It keeps only one such request, so every
 * operation that makes one holds our queue. */
void tw_operation_settle(struct tw_operation *operation, tw_step *next) {
    operation->when_settled = next;
    tw_operation_call(operation, TW_RPC_QUERY_CAPABILITIES, TW_NO_MESSAGE, on_first_echo);
}

static void begin(struct tw_operation *operation) {
    const bool has_session = operation->consumer->session.phase != TW_PHASE_NONE;
    if (operation->error.code < 0)
        tw_operation_finish(operation);
    else if (operation->has_fd && operation->consumer->link.is_remote)
        tw_operation_fail(operation, -ENOTSUP,
                          "a remote daemon cannot write into a file of this machine; read the "
                          "trace instead, without write_into_file");
    else if (operation->needs_session && !has_session)
        tw_operation_fail(operation, -ENOENT, "there is no session; set one up first");
    else if (operation->needs_no_session && has_session)
        tw_operation_fail(operation, -EBUSY,
                          "this consumer has a session already; free or detach it first");
    else
        operation->begin(operation);
}

/* Whatever holds the queue was the last to begin, so it is the tail of the active list. */
static bool is_queue_held(const struct tw_consumer *consumer) {
    return consumer->active && consumer->active->prev->holds_queue;
}

void tw_operations_advance(struct tw_consumer *consumer) {
    struct tw_operation *operation, *next;
    DL_FOREACH_SAFE(consumer->active, operation, next)
        if (operation->resume && consumer->link.state == TW_LINK_UP)
            operation->resume(operation);
    while (consumer->queued && consumer->link.state == TW_LINK_UP && !is_queue_held(consumer)) {
        operation = consumer->queued;
        DL_DELETE(consumer->queued, operation);
        DL_APPEND(consumer->active, operation);
        begin(operation);
    }
}

/* Operations that the callbacks submit are left for the next round. */
void tw_operations_fail_all(struct tw_consumer *consumer, const struct tw_error *error) {
    DL_CONCAT(consumer->active, consumer->queued);
    consumer->queued = NULL;
    struct tw_operation *operation, *next;
    DL_FOREACH_SAFE(consumer->active, operation, next) {
        if (operation->error.code == 0)
            operation->error = *error;
        tw_operation_finish(operation);
    }
}
