#include "consumer/client/operations/session.h"

#include <errno.h>

#include "common/base/options.h"
#include "common/config/config.h"
#include "common/text/text.h"
#include "common/wire/reader.h"
#include "proto/perfetto/config/trace_config.pb.h"

/* The reply to EnableTracing, which comes when the session is refused or over. */
static void on_session_over(void *context, enum tw_reply_kind kind, struct tw_span reply) {
    struct tw_consumer *consumer = context;
    struct tw_client_session *session = &consumer->session;
    struct tw_span reason = tw_wire_find(reply, perfetto_EnableTracingResponse_error_tag).bytes;
    if (kind == TW_REPLY_MORE || session->phase == TW_PHASE_ENDED)
        return;
    if (kind == TW_REPLY_FAILED)
        reason = tw_span_of_text("it gave no reason; see its log");
    TW_AUTO_BYTES struct tw_bytes text = {0};
    tw_text_append_printable(&text, reason);
    if (reason.size == 0) {
        tw_consumer_end_session(consumer, NULL);
    } else if (session->phase == TW_PHASE_REQUESTED) {
        session->phase = TW_PHASE_NONE;
        tw_error_set(&session->ending, -EINVAL, "the service refused the session: %.*s",
                     TW_SPAN_FORMAT(tw_bytes_span(&text)));
    } else {
        struct tw_error error;
        tw_error_set(&error, -ECONNABORTED, "the service cut the session short: %.*s",
                     TW_SPAN_FORMAT(tw_bytes_span(&text)));
        tw_consumer_end_session(consumer, &error);
    }
}

void tw_session_call_enable(struct tw_consumer *consumer,
                            const perfetto_EnableTracingRequest *request) {
    consumer->session.end_request_id =
        tw_link_call(&consumer->link, TW_RPC_ENABLE_TRACING,
                     TW_MESSAGE(perfetto_EnableTracingRequest, request), on_session_over, consumer);
}

/* ---- Setting up ---- */

/* Acceptance is silent, so it shows only as a later reply with no refusal before it. */
static void finish_setup(struct tw_operation *operation) {
    struct tw_client_session *session = &operation->consumer->session;
    if (session->phase == TW_PHASE_REQUESTED)
        session->phase = TW_PHASE_LIVE;
    operation->error = session->ending;
    tw_operation_finish(operation);
}

static void begin_setup(struct tw_operation *operation) {
    struct tw_consumer *consumer = operation->consumer;
    const struct tw_span config = tw_bytes_span(&operation->bytes);
    tw_consumer_reset_session(consumer, TW_PHASE_REQUESTED);
    consumer->session.needs_start =
        tw_wire_find(config, perfetto_TraceConfig_deferred_start_tag).value;
    tw_events_subscribe(consumer);
    /* The service would keep a descriptor that it has no use for, and give it to a later call. */
    if (operation->has_fd && tw_wire_find(config, perfetto_TraceConfig_write_into_file_tag).value)
        tw_link_pass_fd(&consumer->link, tw_take_fd(&operation->fd));
    tw_session_call_enable(consumer, &(perfetto_EnableTracingRequest){.trace_config = config});
    tw_operation_settle(operation, finish_setup);
}

int tw_session_copy_setup(struct tw_operation *request,
                          const struct tw_consumer_setup_options *given) {
    struct tw_error *error = &request->error;
    struct tw_consumer_setup_options options;
    const int rc = tw_options_import(&options, sizeof options, given);
    if (rc < 0 || !options.config_text == !options.config)
        return tw_error_set(
            error, rc < 0 ? rc : -EINVAL,
            "bad set-up options; set `size`, and one of `config_text` and `config`");
    if (options.config)
        tw_bytes_append(&request->bytes, options.config, options.config_size);
    else if (tw_config_load_text(tw_span_of_text(options.config_text), "config", &request->bytes,
                                 &request->result, error) < 0)
        return error->code;
    if (request->bytes.size > TW_FRAME_MAX_PAYLOAD)
        return tw_error_set(error, -EINVAL,
                            "the config takes %zu bytes and the protocol carries %d; shorten it",
                            request->bytes.size, TW_FRAME_MAX_PAYLOAD);
    tw_operation_copy_fd(request, options.output_fd);
    return error->code;
}

int tw_consumer_setup(struct tw_consumer *consumer, const struct tw_consumer_setup_options *options,
                      tw_consumer_callback *done, void *user) {
    struct tw_operation request = {.begin = begin_setup,
                                   .done = done,
                                   .user = user,
                                   .needs_no_session = true,
                                   .holds_queue = true};
    tw_session_copy_setup(&request, options);
    return tw_operation_submit(consumer, &request);
}

/* ---- Changing the config ---- */

static void on_config_changed(void *context, enum tw_reply_kind kind, struct tw_span reply) {
    (void)reply;
    if (kind == TW_REPLY_FAILED)
        tw_operation_fail(context, -EINVAL,
                          "the service refused the change; check the config's producer filters");
    else if (kind == TW_REPLY_LAST)
        tw_operation_finish(context);
}

static void begin_change_config(struct tw_operation *operation) {
    const perfetto_ConfigHolder request = {tw_bytes_span(&operation->bytes)};
    if (operation->consumer->session.phase == TW_PHASE_ENDED)
        tw_operation_fail(operation, -EINVAL, "the session has ended; free it and set up another");
    else
        tw_operation_call(operation, TW_RPC_CHANGE_TRACE_CONFIG,
                          TW_MESSAGE(perfetto_ConfigHolder, &request), on_config_changed);
}

int tw_consumer_change_config(struct tw_consumer *consumer,
                              const struct tw_consumer_setup_options *options,
                              tw_consumer_callback *done, void *user) {
    struct tw_operation request = {
        .begin = begin_change_config, .done = done, .user = user, .needs_session = true};
    if (tw_session_copy_setup(&request, options) == 0 && request.has_fd)
        tw_error_set(&request.error, -EINVAL, "a session's file cannot change; omit `output_fd`");
    return tw_operation_submit(consumer, &request);
}

/* ---- Starting ---- */

static void await_start(struct tw_operation *operation) {
    const struct tw_client_session *session = &operation->consumer->session;
    if (session->phase == TW_PHASE_NONE)
        tw_operation_fail_orphaned(operation);
    else if (session->has_started)
        tw_operation_finish(operation);
    else if (session->phase == TW_PHASE_ENDED)
        tw_operation_fail(operation, -ECANCELED,
                          "the session ended before every data source had started");
    else
        operation->resume = await_start;
}

static void on_start_handled(void *context, enum tw_reply_kind kind, struct tw_span reply) {
    (void)reply;
    if (kind == TW_REPLY_FAILED)
        tw_operation_fail(context, -EIO, "the service would not start the session; see its log");
    else if (kind == TW_REPLY_LAST)
        await_start(context);
}

static void begin_start(struct tw_operation *operation) {
    struct tw_client_session *session = &operation->consumer->session;
    if (session->needs_start) {
        session->needs_start = false;
        tw_operation_call(operation, TW_RPC_START_TRACING, TW_NO_MESSAGE, on_start_handled);
    } else {
        await_start(operation);
    }
}

int tw_consumer_start(struct tw_consumer *consumer, tw_consumer_callback *done, void *user) {
    struct tw_operation request = {
        .begin = begin_start, .done = done, .user = user, .needs_session = true};
    return tw_operation_submit(consumer, &request);
}

/* ---- Flushing ---- */

static void call_flush(struct tw_operation *operation, enum tw_flush_flag reason,
                       tw_reply_handler *handler) {
    perfetto_FlushRequest request = {0};
    TW_SET(request, timeout_ms, (uint32_t)operation->number);
    TW_SET(request, flags, TW_FLUSH_BY_LIBRARY | reason);
    tw_operation_call(operation, TW_RPC_FLUSH, TW_MESSAGE(perfetto_FlushRequest, &request),
                      handler);
}

static void on_flushed(void *context, enum tw_reply_kind kind, struct tw_span reply) {
    (void)reply;
    if (kind == TW_REPLY_FAILED)
        tw_operation_fail(context, -ETIMEDOUT,
                          "the session is not recording, or a producer did not answer the flush "
                          "in time; allow it longer");
    else if (kind == TW_REPLY_LAST)
        tw_operation_finish(context);
}

static void begin_flush(struct tw_operation *operation) {
    call_flush(operation, TW_FLUSH_EXPLICIT, on_flushed);
}

int tw_consumer_flush(struct tw_consumer *consumer, uint32_t timeout_ms, tw_consumer_callback *done,
                      void *user) {
    struct tw_operation request = {.begin = begin_flush,
                                   .done = done,
                                   .user = user,
                                   .needs_session = true,
                                   .holds_queue = true,
                                   .number = timeout_ms};
    return tw_operation_submit(consumer, &request);
}

/* ---- Ending ---- */

static void await_end(struct tw_operation *operation) {
    const struct tw_client_session *session = &operation->consumer->session;
    operation->resume = await_end;
    if (session->phase == TW_PHASE_NONE) {
        tw_operation_fail_orphaned(operation);
    } else if (session->phase == TW_PHASE_ENDED) {
        operation->error = session->ending;
        tw_operation_finish(operation);
    }
}

int tw_consumer_wait(struct tw_consumer *consumer, tw_consumer_callback *done, void *user) {
    struct tw_operation request = {
        .begin = await_end, .done = done, .user = user, .needs_session = true};
    return tw_operation_submit(consumer, &request);
}

static void on_disabled(void *context, enum tw_reply_kind kind, struct tw_span reply) {
    (void)reply;
    if (kind == TW_REPLY_FAILED)
        tw_operation_fail(context, -EIO, "the service would not stop the session; see its log");
    else if (kind == TW_REPLY_LAST)
        await_end(context);
}

/* A producer that missed the flush must not keep the session from ending. */
static void on_flushed_for_stop(void *context, enum tw_reply_kind kind, struct tw_span reply) {
    (void)reply;
    if (kind != TW_REPLY_MORE)
        tw_operation_call(context, TW_RPC_DISABLE_TRACING, TW_NO_MESSAGE, on_disabled);
}

static void begin_stop(struct tw_operation *operation) {
    if (operation->consumer->session.phase == TW_PHASE_ENDED)
        await_end(operation);
    else
        call_flush(operation, TW_FLUSH_FOR_STOP, on_flushed_for_stop);
}

int tw_consumer_stop(struct tw_consumer *consumer, tw_consumer_callback *done, void *user) {
    struct tw_operation request = {.begin = begin_stop,
                                   .done = done,
                                   .user = user,
                                   .needs_session = true,
                                   .holds_queue = true};
    return tw_operation_submit(consumer, &request);
}
