/* The operations that ask the service a question and change nothing. Each answer may come in
 * several parts, which join into one message. */
#include <errno.h>

#include "common/base/options.h"
#include "common/base/text.h"
#include "common/wire/reader.h"
#include "consumer/client/operation.h"
#include "proto/perfetto/consumer_port.pb.h"
#include "proto/tracewire/ports.pb.h"

enum {
    MAX_ANSWER_BYTES = 1 << 30,
    WRAPPED_FIELD = perfetto_GetTraceStatsResponse_trace_stats_tag,
};

_Static_assert(WRAPPED_FIELD == perfetto_QueryServiceStateResponse_service_state_tag,
               "both responses wrap their answer in the same field");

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
    struct tw_operation request = {
        .begin = begin_get_stats, .done = done, .user = user, .needs_session = true};
    return tw_operation_submit(consumer, &request);
}

static void begin_get_state(struct tw_operation *operation) {
    tw_operation_call(operation, TW_RPC_QUERY_SERVICE_STATE, TW_NO_MESSAGE, on_wrapped_part);
}

int tw_consumer_get_state(struct tw_consumer *consumer, tw_consumer_callback *done, void *user) {
    struct tw_operation request = {.begin = begin_get_state, .done = done, .user = user};
    return tw_operation_submit(consumer, &request);
}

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
