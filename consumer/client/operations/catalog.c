/* The operations on the catalog. Each holds the queue, as the service takes one at a time. */
#include <errno.h>

#include "common/base/options.h"
#include "common/base/text.h"
#include "common/wire/reader.h"
#include "consumer/client/operation.h"
#include "proto/tracewire/catalog.pb.h"

/* An error may come in any part, and fails the operation once the last has come. */
static void note_error(struct tw_operation *operation, struct tw_span reply, uint32_t field) {
    const struct tw_span reason = tw_wire_find(reply, field).bytes;
    if (reason.size == 0)
        return;
    TW_AUTO_BYTES struct tw_bytes text = {0};
    tw_text_append_printable(&text, reason);
    tw_error_set(&operation->error, -EIO, "%.*s", TW_SPAN_FORMAT(tw_bytes_span(&text)));
}

/* ---- Listing ---- */

static void on_listed(void *context, enum tw_reply_kind kind, struct tw_span reply) {
    note_error(context, reply, tracewire_ListSessionsResponse_error_tag);
    tw_operation_add_part(context, kind, reply);
}

static void begin_list(struct tw_operation *operation) {
    tracewire_ListSessionsRequest scratch = {0};
    tw_operation_call_copied(operation, TW_RPC_LIST_SESSIONS,
                             TW_MESSAGE(tracewire_ListSessionsRequest, &scratch), on_listed);
}

static void copy_filters(struct tw_operation *request,
                         const struct tw_consumer_list_options *given) {
    struct tw_consumer_list_options options;
    const int rc = tw_options_import(&options, sizeof options, given);
    if (rc < 0) {
        tw_error_set(&request->error, rc, "bad list options; set `size`, or update the library");
        return;
    }
    const tracewire_ListSessionsRequest arguments = {
        .has_limit = options.limit != 0,
        .limit = (uint32_t)TW_MIN(options.limit, UINT32_MAX),
        .name = tw_span_of_text(options.name),
        .state = tw_span_of_text(options.state),
        .has_since_ns = options.since_ns != 0,
        .since_ns = options.since_ns,
        .has_until_ns = options.until_ns != 0,
        .until_ns = options.until_ns,
        .has_key = options.key != 0,
        .key = options.key,
    };
    tw_operation_copy_arguments(request, TW_MESSAGE(tracewire_ListSessionsRequest, &arguments));
}

int tw_consumer_list_sessions(struct tw_consumer *consumer,
                              const struct tw_consumer_list_options *options,
                              tw_consumer_callback *done, void *user) {
    struct tw_operation request = {
        .begin = begin_list, .done = done, .user = user, .holds_queue = true};
    copy_filters(&request, options);
    return tw_operation_submit(consumer, &request);
}

/* ---- One session ---- */

static int submit_with_ids(struct tw_consumer *consumer, struct tw_operation *request,
                           int64_t session_id, int64_t trace_id) {
    tracewire_CatalogRequest arguments = {.has_trace_id = trace_id != 0, .trace_id = trace_id};
    TW_SET(arguments, session_id, session_id);
    tw_operation_copy_arguments(request, TW_MESSAGE(tracewire_CatalogRequest, &arguments));
    request->holds_queue = true;
    return tw_operation_submit(consumer, request);
}

static void call_with_ids(struct tw_operation *operation, enum tw_method method,
                          tw_reply_handler *handler) {
    tracewire_CatalogRequest scratch = {0};
    tw_operation_call_copied(operation, method, TW_MESSAGE(tracewire_CatalogRequest, &scratch),
                             handler);
}

static void on_described(void *context, enum tw_reply_kind kind, struct tw_span reply) {
    note_error(context, reply, tracewire_DescribeSessionResponse_error_tag);
    tw_operation_add_part(context, kind, reply);
}

static void begin_describe(struct tw_operation *operation) {
    call_with_ids(operation, TW_RPC_DESCRIBE_SESSION, on_described);
}

int tw_consumer_describe_session(struct tw_consumer *consumer, int64_t session_id,
                                 tw_consumer_callback *done, void *user) {
    struct tw_operation request = {.begin = begin_describe, .done = done, .user = user};
    return submit_with_ids(consumer, &request, session_id, 0);
}

static void begin_remove(struct tw_operation *operation) {
    call_with_ids(operation, TW_RPC_REMOVE_SESSION, on_described);
}

int tw_consumer_remove_session(struct tw_consumer *consumer, int64_t session_id,
                               tw_consumer_callback *done, void *user) {
    struct tw_operation request = {.begin = begin_remove, .done = done, .user = user};
    return submit_with_ids(consumer, &request, session_id, 0);
}

static void on_stored_bytes(void *context, enum tw_reply_kind kind, struct tw_span reply) {
    note_error(context, reply, tracewire_ReadStoredTraceResponse_error_tag);
    if (tw_operation_deliver(context,
                             tw_wire_find(reply, tracewire_ReadStoredTraceResponse_data_tag).bytes))
        tw_operation_add_part(context, kind, (struct tw_span){0});
}

static void begin_read_stored(struct tw_operation *operation) {
    call_with_ids(operation, TW_RPC_READ_STORED_TRACE, on_stored_bytes);
}

int tw_consumer_read_stored_trace(struct tw_consumer *consumer, int64_t session_id,
                                  int64_t trace_id, tw_consumer_sink *sink,
                                  tw_consumer_callback *done, void *user) {
    struct tw_operation request = {
        .begin = begin_read_stored, .done = done, .user = user, .sink = sink};
    if (!sink)
        tw_error_set(&request.error, -EINVAL, "a read needs a sink");
    return submit_with_ids(consumer, &request, session_id, trace_id);
}
