/* The operations that ask the service a question, or reach a session that is not the consumer's.
 * An answer may come in several parts, which join into one message. */
#include <errno.h>

#include "common/base/options.h"
#include "common/base/text.h"
#include "common/wire/reader.h"
#include "consumer/client/operation.h"
#include "proto/perfetto/consumer_port.pb.h"
#include "proto/tracewire/catalog.pb.h"
#include "proto/tracewire/ports.pb.h"

enum {
    MAX_ANSWER_BYTES = 1 << 30,
    WRAPPED_FIELD = perfetto_GetTraceStatsResponse_trace_stats_tag,
};

_Static_assert(WRAPPED_FIELD == perfetto_QueryServiceStateResponse_service_state_tag,
               "the state is wrapped as the statistics are");
_Static_assert(WRAPPED_FIELD == perfetto_QueryCapabilitiesResponse_capabilities_tag,
               "and so are the capabilities");

static void add_part(struct tw_operation *operation, enum tw_reply_kind kind, struct tw_span part) {
    tw_bytes_append(&operation->result, part.data, part.size);
    if (operation->result.size > MAX_ANSWER_BYTES)
        tw_link_fail_malformed(&operation->consumer->link, "answer of over 1 GiB");
    else if (kind == TW_REPLY_FAILED)
        tw_operation_fail(operation, -EIO, "the service refused the query; see its log");
    else if (kind == TW_REPLY_LAST)
        tw_operation_finish(operation);
}

static void on_wrapped_part(void *context, enum tw_reply_kind kind, struct tw_span reply) {
    add_part(context, kind, tw_wire_find(reply, WRAPPED_FIELD).bytes);
}

static void begin_get_stats(struct tw_operation *operation) {
    tw_operation_call(operation, TW_RPC_GET_TRACE_STATS, TW_NO_MESSAGE, on_wrapped_part);
}

int tw_consumer_get_stats(struct tw_consumer *consumer, tw_consumer_callback *done, void *user) {
    struct tw_operation request = {.begin = begin_get_stats,
                                   .done = done,
                                   .user = user,
                                   .holds_queue = true,
                                   .needs_session = true};
    return tw_operation_submit(consumer, &request);
}

static void begin_get_state(struct tw_operation *operation) {
    tw_operation_call(operation, TW_RPC_QUERY_SERVICE_STATE, TW_NO_MESSAGE, on_wrapped_part);
}

int tw_consumer_get_state(struct tw_consumer *consumer, tw_consumer_callback *done, void *user) {
    struct tw_operation request = {.begin = begin_get_state, .done = done, .user = user};
    return tw_operation_submit(consumer, &request);
}

static void begin_get_capabilities(struct tw_operation *operation) {
    tw_operation_call(operation, TW_RPC_QUERY_CAPABILITIES, TW_NO_MESSAGE, on_wrapped_part);
}

int tw_consumer_get_capabilities(struct tw_consumer *consumer, tw_consumer_callback *done,
                                 void *user) {
    struct tw_operation request = {.begin = begin_get_capabilities, .done = done, .user = user};
    return tw_operation_submit(consumer, &request);
}

/* ---- The catalog ---- */

static void on_sessions(void *context, enum tw_reply_kind kind, struct tw_span reply) {
    struct tw_operation *operation = context;
    const struct tw_span reason =
        tw_wire_find(reply, tracewire_ListSessionsResponse_error_tag).bytes;
    if (reason.size > 0) {
        TW_AUTO_BYTES struct tw_bytes text = {0};
        tw_text_append_printable(&text, reason);
        tw_error_set(&operation->error, -EIO, "%.*s", TW_SPAN_FORMAT(tw_bytes_span(&text)));
    }
    add_part(operation, kind, reply);
}

static void begin_list_sessions(struct tw_operation *operation) {
    tracewire_ListSessionsRequest request = {0};
    TW_SET(request, limit, (uint32_t)TW_MIN(operation->number, UINT32_MAX));
    tw_operation_call(operation, TW_RPC_LIST_SESSIONS,
                      TW_MESSAGE(tracewire_ListSessionsRequest, &request), on_sessions);
}

int tw_consumer_list_sessions(struct tw_consumer *consumer,
                              const struct tw_consumer_list_options *options,
                              tw_consumer_callback *done, void *user) {
    struct tw_consumer_list_options ours;
    const int rc = tw_options_import(&ours, sizeof ours, options);
    struct tw_operation request = {
        .begin = begin_list_sessions, .done = done, .user = user, .number = ours.limit};
    if (rc < 0)
        tw_error_set(&request.error, rc, "bad list options; set `size`, or update the library");
    return tw_operation_submit(consumer, &request);
}

/* ---- Any session, by name or id ---- */

static void copy_target(struct tw_operation *request, const struct tw_consumer_target *given,
                        uint32_t timeout_ms) {
    struct tw_consumer_target target;
    const int rc = tw_options_import(&target, sizeof target, given);
    if (rc < 0 || !target.name == !target.id) {
        tw_error_set(&request->error, rc < 0 ? rc : -EINVAL,
                     "bad target; set `size`, and one of `name` and `id`");
        return;
    }
    tracewire_SessionRequest arguments = {.name = tw_span_of_text(target.name)};
    TW_SET(arguments, id, target.id);
    TW_SET(arguments, timeout_ms, timeout_ms);
    tw_operation_copy_arguments(request, TW_MESSAGE(tracewire_SessionRequest, &arguments));
}

static void on_target_answered(void *context, enum tw_reply_kind kind, struct tw_span reply) {
    const struct tw_span reason = tw_wire_find(reply, tracewire_SessionResponse_error_tag).bytes;
    if (reason.size > 0 && kind == TW_REPLY_LAST)
        tw_operation_fail_quoting(context, -ENOENT, "", reason);
    else
        add_part(context, kind,
                 tw_wire_find(reply, tracewire_SessionResponse_trace_stats_tag).bytes);
}

static void on_target_flushed(void *context, enum tw_reply_kind kind, struct tw_span reply) {
    if (kind == TW_REPLY_FAILED)
        tw_operation_fail(context, -ETIMEDOUT,
                          "a producer did not answer the flush in time; allow it longer");
    else
        on_target_answered(context, kind, reply);
}

static void begin_flush_session(struct tw_operation *operation) {
    tracewire_SessionRequest scratch = {0};
    tw_operation_call_copied(operation, TW_RPC_FLUSH_SESSION,
                             TW_MESSAGE(tracewire_SessionRequest, &scratch), on_target_flushed);
}

int tw_consumer_flush_session(struct tw_consumer *consumer, const struct tw_consumer_target *target,
                              uint32_t timeout_ms, tw_consumer_callback *done, void *user) {
    struct tw_operation request = {
        .begin = begin_flush_session, .done = done, .user = user, .holds_queue = true};
    copy_target(&request, target, timeout_ms);
    return tw_operation_submit(consumer, &request);
}

static void begin_get_session_stats(struct tw_operation *operation) {
    tracewire_SessionRequest scratch = {0};
    tw_operation_call_copied(operation, TW_RPC_GET_SESSION_STATS,
                             TW_MESSAGE(tracewire_SessionRequest, &scratch), on_target_answered);
}

int tw_consumer_get_session_stats(struct tw_consumer *consumer,
                                  const struct tw_consumer_target *target,
                                  tw_consumer_callback *done, void *user) {
    struct tw_operation request = {.begin = begin_get_session_stats, .done = done, .user = user};
    copy_target(&request, target, 0);
    return tw_operation_submit(consumer, &request);
}
