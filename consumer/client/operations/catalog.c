#include "consumer/client/operations/catalog.h"

#include <errno.h>

#include "common/base/options.h"
#include "common/text/text.h"
#include "common/wire/reader.h"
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

static tracewire_CatalogRequest ids_of(int64_t session_id, int64_t trace_id) {
    tracewire_CatalogRequest arguments = {.has_trace_id = trace_id != 0, .trace_id = trace_id};
    TW_SET(arguments, session_id, session_id);
    return arguments;
}

static int submit_with_ids(struct tw_consumer *consumer, struct tw_operation *request,
                           tracewire_CatalogRequest arguments) {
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
    return submit_with_ids(consumer, &request, ids_of(session_id, 0));
}

static void begin_remove(struct tw_operation *operation) {
    call_with_ids(operation, TW_RPC_REMOVE_SESSION, on_described);
}

int tw_consumer_remove_session(struct tw_consumer *consumer, int64_t session_id,
                               tw_consumer_callback *done, void *user) {
    struct tw_operation request = {.begin = begin_remove, .done = done, .user = user};
    return submit_with_ids(consumer, &request, ids_of(session_id, 0));
}

static void begin_pin(struct tw_operation *operation) {
    call_with_ids(operation, TW_RPC_PIN_TRACE, on_described);
}

int tw_consumer_pin_trace(struct tw_consumer *consumer, int64_t session_id, int64_t trace_id,
                          tw_consumer_callback *done, void *user) {
    struct tw_operation request = {.begin = begin_pin, .done = done, .user = user};
    tracewire_CatalogRequest arguments = ids_of(session_id, trace_id);
    TW_SET(arguments, is_pinned, true);
    return submit_with_ids(consumer, &request, arguments);
}

int tw_consumer_unpin_trace(struct tw_consumer *consumer, int64_t session_id, int64_t trace_id,
                            tw_consumer_callback *done, void *user) {
    struct tw_operation request = {.begin = begin_pin, .done = done, .user = user};
    return submit_with_ids(consumer, &request, ids_of(session_id, trace_id));
}

void tw_catalog_note_read_error(struct tw_operation *operation, struct tw_span reply) {
    note_error(operation, reply, tracewire_ReadStoredTraceResponse_error_tag);
    if (tw_wire_find(reply, tracewire_ReadStoredTraceResponse_may_pass_tag).value)
        operation->error.code = -EBUSY;
}

static void on_stored_bytes(void *context, enum tw_reply_kind kind, struct tw_span reply) {
    tw_catalog_note_read_error(context, reply);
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
    return submit_with_ids(consumer, &request, ids_of(session_id, trace_id));
}

/* ---- The audit table ---- */

static void on_audit_listed(void *context, enum tw_reply_kind kind, struct tw_span reply) {
    note_error(context, reply, tracewire_ListAuditResponse_error_tag);
    tw_operation_add_part(context, kind, reply);
}

static void begin_list_audit(struct tw_operation *operation) {
    const tracewire_ListAuditRequest request = {.has_limit = true, .limit = operation->number};
    tw_operation_call(operation, TW_RPC_LIST_AUDIT,
                      TW_MESSAGE(tracewire_ListAuditRequest, &request), on_audit_listed);
}

int tw_consumer_list_audit(struct tw_consumer *consumer, uint64_t limit, tw_consumer_callback *done,
                           void *user) {
    struct tw_operation request = {.begin = begin_list_audit,
                                   .done = done,
                                   .user = user,
                                   .holds_queue = true,
                                   .number = limit};
    return tw_operation_submit(consumer, &request);
}
