/* The operations that take a session from set-up to its end. */
#include <errno.h>
#include <fcntl.h>

#include "common/base/options.h"
#include "common/base/text.h"
#include "common/config/config.h"
#include "common/wire/reader.h"
#include "consumer/client/operation.h"
#include "proto/perfetto/config/trace_config.pb.h"
#include "proto/perfetto/consumer_port.pb.h"

/* ---- What the service says unasked ---- */

static void on_events(void *context, enum tw_reply_kind kind, struct tw_span reply) {
    struct tw_consumer *consumer = context;
    if (kind != TW_REPLY_MORE)
        return;
    const struct tw_span events =
        tw_wire_find(reply, perfetto_ObserveEventsResponse_events_tag).bytes;
    tw_consumer_notify(consumer, consumer->options.on_events, NULL, events);
    if (tw_wire_find(events, perfetto_ObservableEvents_all_data_sources_started_tag).value &&
        !consumer->session.has_started) {
        consumer->session.has_started = true;
        tw_consumer_notify(consumer, consumer->options.on_start, NULL, (struct tw_span){0});
    }
}

static void observe_events(struct tw_consumer *consumer) {
    uint64_t types[] = {perfetto_EventType_EVENT_ALL_STARTED,
                        perfetto_EventType_EVENT_INSTANCE_STATES,
                        perfetto_EventType_EVENT_CLONE_TRIGGER_HIT};
    const perfetto_ObserveEventsRequest request = {
        .events_to_observe = {types, consumer->options.on_events ? TW_COUNT(types) : 1}};
    tw_link_call(&consumer->link, TW_RPC_OBSERVE_EVENTS,
                 TW_MESSAGE(perfetto_ObserveEventsRequest, &request), on_events, consumer);
    consumer->observes_events = true;
}

/* The reply to EnableTracing, which comes when the session is refused or over. */
static void on_session_over(void *context, enum tw_reply_kind kind, struct tw_span reply) {
    struct tw_consumer *consumer = context;
    struct tw_client_session *session = &consumer->session;
    struct tw_span reason = tw_wire_find(reply, perfetto_EnableTracingResponse_error_tag).bytes;
    if (kind == TW_REPLY_MORE)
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

/* ---- Setting up ---- */

static void on_setup_handled(void *context, enum tw_reply_kind kind, struct tw_span reply) {
    (void)reply;
    struct tw_operation *operation = context;
    struct tw_client_session *session = &operation->consumer->session;
    if (kind == TW_REPLY_MORE)
        return;
    if (session->phase == TW_PHASE_REQUESTED)
        session->phase = TW_PHASE_LIVE;
    operation->error = session->ending;
    tw_operation_finish(operation);
}

/* Acceptance is silent, so it shows only as a later reply with no refusal before it. Perfetto's
 * service refuses a turn of its loop late, which takes a second round trip to rule out. */
static void on_setup_received(void *context, enum tw_reply_kind kind, struct tw_span reply) {
    (void)reply;
    struct tw_operation *operation = context;
    if (kind != TW_REPLY_MORE)
        tw_link_call(&operation->consumer->link, TW_RPC_QUERY_CAPABILITIES, TW_NO_MESSAGE,
                     on_setup_handled, operation);
}

static void begin_setup(struct tw_operation *operation) {
    struct tw_consumer *consumer = operation->consumer;
    if (consumer->session.phase != TW_PHASE_NONE) {
        tw_operation_fail(operation, -EBUSY,
                          "this consumer has a session already; make a consumer for each one");
        return;
    }
    const perfetto_EnableTracingRequest request = {.trace_config =
                                                       tw_bytes_span(&operation->bytes)};
    consumer->session = (struct tw_client_session){
        .phase = TW_PHASE_REQUESTED,
        .needs_start =
            tw_wire_find(request.trace_config, perfetto_TraceConfig_deferred_start_tag).value,
    };
    if (!consumer->observes_events)
        observe_events(consumer);
    if (operation->has_fd)
        tw_link_pass_fd(&consumer->link, tw_take_fd(&operation->fd));
    tw_link_call(&consumer->link, TW_RPC_ENABLE_TRACING,
                 TW_MESSAGE(perfetto_EnableTracingRequest, &request), on_session_over, consumer);
    tw_link_call(&consumer->link, TW_RPC_QUERY_CAPABILITIES, TW_NO_MESSAGE, on_setup_received,
                 operation);
}

static int copy_setup(struct tw_operation *request, const struct tw_consumer_setup_options *given) {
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
    if (!options.output_fd)
        return 0;
    request->has_fd = true;
    request->fd = fcntl(*options.output_fd, F_DUPFD_CLOEXEC, 0);
    if (request->fd < 0)
        return tw_error_set(error, -errno, "cannot duplicate `output_fd`: %s", strerror(errno));
    return 0;
}

int tw_consumer_setup(struct tw_consumer *consumer, const struct tw_consumer_setup_options *options,
                      tw_consumer_callback *done, void *user) {
    struct tw_operation request = {
        .begin = begin_setup, .done = done, .user = user, .holds_queue = true};
    copy_setup(&request, options);
    return tw_operation_submit(consumer, &request);
}

/* ---- Starting ---- */

static void await_start(struct tw_operation *operation) {
    const struct tw_client_session *session = &operation->consumer->session;
    if (session->has_started)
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
    if (session->phase == TW_PHASE_ENDED) {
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
