/* The operations by which a consumer gives up its session, or gets one that it did not set up:
 * free, detach, attach and resume. Each holds the queue, so nothing sees a session half changed. */
#include <errno.h>

#include "common/base/options.h"
#include "common/text/text.h"
#include "common/wire/reader.h"
#include "consumer/client/operations/session.h"
#include "proto/perfetto/config/trace_config.pb.h"
#include "proto/perfetto/service_state.pb.h"
#include "proto/tracewire/ports.pb.h"

/* ---- Giving a session up ---- */

/* Returns true if no read is under way. Otherwise `step` is tried again, or the operation fails. */
static bool is_clear_of_reads(struct tw_operation *operation, tw_step *step) {
    const struct tw_client_session *session = &operation->consumer->session;
    operation->resume = session->is_being_read ? step : NULL;
    if (!session->is_being_read)
        return true;
    if (session->is_followed && session->phase == TW_PHASE_LIVE)
        tw_operation_fail(operation, -EBUSY, "a read is following the session; stop it first");
    return false;
}

static void finish_giving_up(struct tw_operation *operation) {
    tw_consumer_reset_session(operation->consumer, TW_PHASE_NONE);
    tw_operation_finish(operation);
}

static void finish_freeing(struct tw_operation *operation) {
    if (operation->consumer->session.phase == TW_PHASE_LIVE) {
        struct tw_error error;
        tw_error_set(&error, -ECANCELED, "the session was freed");
        tw_consumer_end_session(operation->consumer, &error);
    }
    finish_giving_up(operation);
}

/* Settling keeps this session's last events from being taken for the next one's. */
static void on_freed(void *context, enum tw_reply_kind kind, struct tw_span reply) {
    (void)reply;
    if (kind != TW_REPLY_MORE)
        tw_operation_settle(context, finish_freeing);
}

static void begin_free_session(struct tw_operation *operation) {
    struct tw_consumer *consumer = operation->consumer;
    if (!is_clear_of_reads(operation, begin_free_session))
        return;
    /* The service would report an orderly end. */
    tw_link_forget(&consumer->link, consumer->session.end_request_id);
    tw_operation_call(operation, TW_RPC_FREE_BUFFERS, TW_NO_MESSAGE, on_freed);
}

int tw_consumer_free_session(struct tw_consumer *consumer, tw_consumer_callback *done, void *user) {
    struct tw_operation request = {.begin = begin_free_session,
                                   .done = done,
                                   .user = user,
                                   .needs_session = true,
                                   .holds_queue = true};
    return tw_operation_submit(consumer, &request);
}

static void copy_key(struct tw_operation *request, const char *key) {
    const perfetto_KeyRequest arguments = {tw_span_of_text(key)};
    if (arguments.key.size == 0)
        tw_error_set(&request->error, -EINVAL, "the key is empty; give it a character at least");
    else
        tw_operation_copy_arguments(request, TW_MESSAGE(perfetto_KeyRequest, &arguments));
}

static struct tw_printable key_of(const struct tw_operation *operation) {
    return tw_printable(
        tw_wire_find(tw_bytes_span(&operation->bytes), perfetto_KeyRequest_key_tag).bytes);
}

static void call_with_key(struct tw_operation *operation, enum tw_method method,
                          tw_reply_handler *handler) {
    perfetto_KeyRequest scratch = {0};
    tw_operation_call_copied(operation, method, TW_MESSAGE(perfetto_KeyRequest, &scratch), handler);
}

static void on_detached(void *context, enum tw_reply_kind kind, struct tw_span reply) {
    (void)reply;
    if (kind == TW_REPLY_FAILED)
        tw_operation_fail(context, -EEXIST,
                          "a session is detached under the key '%s' already; choose another",
                          key_of(context).text);
    else if (kind == TW_REPLY_LAST)
        tw_operation_settle(context, finish_giving_up);
}

static void begin_detach(struct tw_operation *operation) {
    if (is_clear_of_reads(operation, begin_detach))
        call_with_key(operation, TW_RPC_DETACH, on_detached);
}

int tw_consumer_detach(struct tw_consumer *consumer, const char *key, tw_consumer_callback *done,
                       void *user) {
    struct tw_operation request = {.begin = begin_detach,
                                   .done = done,
                                   .user = user,
                                   .needs_session = true,
                                   .holds_queue = true};
    copy_key(&request, key);
    return tw_operation_submit(consumer, &request);
}

/* ---- Attaching ----
 *
 * Attach does not say how far the session has got, no service repeats "all started", and Perfetto's
 * does not repeat the end either. So the session is looked up in the service's state, by its name.
 * Among several without one, it is taken for waiting or over only if that cannot be wrong. */

enum sighting {
    SEEN_WAITING = 1,
    SEEN_RUNNING = 2,
};

static uint64_t sight(struct tw_span state, struct tw_span name) {
    uint64_t seen = 0;
    struct tw_wire_reader reader = tw_wire_reader_of(state);
    for (struct tw_wire_field each; tw_wire_next(&reader, &each);) {
        if (each.number != perfetto_ServiceState_tracing_sessions_tag ||
            !tw_span_equal(
                tw_wire_find(each.bytes, perfetto_SessionState_unique_session_name_tag).bytes,
                name))
            continue;
        const struct tw_span word = tw_wire_find(each.bytes, perfetto_SessionState_state_tag).bytes;
        if (tw_span_is(word, "CONFIGURED"))
            seen |= SEEN_WAITING;
        else if (!tw_span_is(word, "DISABLED") && !tw_span_is(word, "CLONED_READ_ONLY"))
            seen |= SEEN_RUNNING;
    }
    return seen;
}

static void on_state_for_attach(void *context, enum tw_reply_kind kind, struct tw_span reply) {
    struct tw_operation *operation = context;
    struct tw_client_session *session = &operation->consumer->session;
    const struct tw_span config = tw_bytes_span(&operation->bytes);
    operation->number |=
        sight(tw_wire_find(reply, perfetto_QueryServiceStateResponse_service_state_tag).bytes,
              tw_wire_find(config, perfetto_TraceConfig_unique_session_name_tag).bytes);
    if (kind == TW_REPLY_MORE)
        return;
    const uint64_t seen = kind == TW_REPLY_FAILED ? SEEN_WAITING | SEEN_RUNNING : operation->number;
    session->has_started |= (seen & SEEN_RUNNING) != 0;
    session->needs_start = (seen & SEEN_WAITING) &&
                           tw_wire_find(config, perfetto_TraceConfig_deferred_start_tag).value;
    if (!seen && session->phase == TW_PHASE_LIVE)
        tw_consumer_end_session(operation->consumer, NULL);
    tw_operation_finish(operation);
}

/* From here on the operation's `bytes` are the config, and its `number` the sightings. */
static void adopt_session(struct tw_operation *operation, struct tw_span config) {
    operation->number = 0;
    tw_bytes_clear(&operation->bytes);
    tw_bytes_append(&operation->bytes, config.data, config.size);
    operation->result.failed |= operation->bytes.failed;
    tw_consumer_reset_session(operation->consumer, TW_PHASE_LIVE);
    perfetto_EnableTracingRequest await_end = {0};
    TW_SET(await_end, attach_notification_only, true);
    tw_session_call_enable(operation->consumer, &await_end);
    perfetto_QueryServiceStateRequest query = {0};
    TW_SET(query, sessions_only, true);
    tw_operation_call(operation, TW_RPC_QUERY_SERVICE_STATE,
                      TW_MESSAGE(perfetto_QueryServiceStateRequest, &query), on_state_for_attach);
}

static void on_attached(void *context, enum tw_reply_kind kind, struct tw_span reply) {
    struct tw_operation *operation = context;
    if (kind == TW_REPLY_FAILED)
        tw_operation_fail(operation, -ENOENT,
                          "this user has no session detached under the key '%s'; it may have run "
                          "out, or be attached elsewhere",
                          key_of(operation).text);
    if (kind != TW_REPLY_LAST)
        return;
    const struct tw_span config = tw_wire_find(reply, perfetto_ConfigHolder_trace_config_tag).bytes;
    tw_bytes_append(&operation->result, config.data, config.size);
    adopt_session(operation, config);
}

static void begin_attach(struct tw_operation *operation) {
    tw_events_subscribe(operation->consumer);
    call_with_key(operation, TW_RPC_ATTACH, on_attached);
}

int tw_consumer_attach(struct tw_consumer *consumer, const char *key, tw_consumer_callback *done,
                       void *user) {
    struct tw_operation request = {.begin = begin_attach,
                                   .done = done,
                                   .user = user,
                                   .needs_no_session = true,
                                   .holds_queue = true};
    copy_key(&request, key);
    return tw_operation_submit(consumer, &request);
}

/* ---- Outliving the daemon, or the link to it ---- */

/* Returns whether the reply is the last and a success. */
static bool take_resume_response(struct tw_operation *operation, enum tw_reply_kind kind,
                                 struct tw_span reply, int refusal_code) {
    const struct tw_span reason = tw_wire_find(reply, tracewire_ResumeResponse_error_tag).bytes;
    if (kind == TW_REPLY_MORE)
        return false;
    tw_bytes_append(&operation->result, reply.data, reply.size);
    if (kind == TW_REPLY_LAST && reason.size == 0)
        return true;
    tw_operation_fail_quoting(operation, refusal_code, "", reason);
    return false;
}

static void note_offset(struct tw_consumer *consumer, struct tw_span reply) {
    consumer->session.trace_offset = tw_wire_find(reply, tracewire_ResumeResponse_offset_tag).value;
}

static void on_kept(void *context, enum tw_reply_kind kind, struct tw_span reply) {
    struct tw_operation *operation = context;
    if (!take_resume_response(operation, kind, reply, -EINVAL))
        return;
    if (!operation->consumer->session.is_being_read)
        note_offset(operation->consumer, reply);
    tw_operation_finish(operation);
}

static void begin_keep(struct tw_operation *operation) {
    const tracewire_ResumeRequest arguments = {.has_grace_ms = operation->number > 0,
                                               .grace_ms = (uint32_t)operation->number};
    tw_operation_call(operation, TW_RPC_KEEP_SESSION,
                      TW_MESSAGE(tracewire_ResumeRequest, &arguments), on_kept);
}

int tw_consumer_hold_session(struct tw_consumer *consumer, uint32_t grace_ms,
                             tw_consumer_callback *done, void *user) {
    struct tw_operation request = {.begin = begin_keep,
                                   .done = done,
                                   .user = user,
                                   .needs_session = true,
                                   .holds_queue = true,
                                   .gives_on_failure = true,
                                   .number = grace_ms};
    return tw_operation_submit(consumer, &request);
}

int tw_consumer_keep_session(struct tw_consumer *consumer, tw_consumer_callback *done, void *user) {
    return tw_consumer_hold_session(consumer, 0, done, user);
}

static void on_resumed(void *context, enum tw_reply_kind kind, struct tw_span reply) {
    struct tw_consumer *consumer = ((struct tw_operation *)context)->consumer;
    if (!take_resume_response(context, kind, reply, -ENOENT))
        return;
    adopt_session(context, tw_wire_find(reply, tracewire_ResumeResponse_trace_config_tag).bytes);
    note_offset(consumer, reply);
}

static void begin_resume(struct tw_operation *operation) {
    tracewire_ResumeRequest scratch = {0};
    tw_events_subscribe(operation->consumer);
    tw_operation_call_copied(operation, TW_RPC_RESUME_SESSION,
                             TW_MESSAGE(tracewire_ResumeRequest, &scratch), on_resumed);
}

int tw_consumer_reclaim_session(struct tw_consumer *consumer,
                                const struct tw_consumer_reclaim_options *options,
                                tw_consumer_callback *done, void *user) {
    struct tw_operation request = {.begin = begin_resume,
                                   .done = done,
                                   .user = user,
                                   .needs_no_session = true,
                                   .holds_queue = true};
    struct tw_consumer_reclaim_options ours = {0};
    const int rc = tw_options_import(&ours, sizeof ours, options);
    if (rc < 0)
        tw_error_set(&request.error, rc, "bad reclaim options; set `size`, or update the library");
    tracewire_ResumeRequest arguments = {0};
    TW_SET(arguments, key, ours.key);
    TW_SET(arguments, least_offset, ours.least_offset);
    TW_SET(arguments, grace_ms, (uint32_t)TW_MIN(ours.grace_ms, UINT32_MAX));
    TW_SET(arguments, received_bytes, ours.received_bytes);
    tw_operation_copy_arguments(&request, TW_MESSAGE(tracewire_ResumeRequest, &arguments));
    return tw_operation_submit(consumer, &request);
}

int tw_consumer_resume_session(struct tw_consumer *consumer, uint64_t key, uint64_t least_offset,
                               tw_consumer_callback *done, void *user) {
    const struct tw_consumer_reclaim_options options = {
        .size = sizeof options, .key = key, .least_offset = least_offset};
    return tw_consumer_reclaim_session(consumer, &options, done, user);
}
