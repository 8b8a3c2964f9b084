/* The operations on the catalog. Each holds the queue, as the service takes one at a time. */
#include <errno.h>
#include <nettle/base16.h>
#include <nettle/sha2.h>
#include <stdio.h>

#include "common/base/options.h"
#include "common/text/text.h"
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

static void note_read_error(struct tw_operation *operation, struct tw_span reply) {
    note_error(operation, reply, tracewire_ReadStoredTraceResponse_error_tag);
    if (tw_wire_find(reply, tracewire_ReadStoredTraceResponse_may_pass_tag).value)
        operation->error.code = -EBUSY;
}

static void on_stored_bytes(void *context, enum tw_reply_kind kind, struct tw_span reply) {
    note_read_error(context, reply);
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

/* ---- A download, which outlives its consumers ---- */

struct tw_consumer_download {
    int64_t session_id, trace_id;
    /* The stored file that it has got to: */
    char sha256[BASE16_ENCODE_LENGTH(SHA256_DIGEST_SIZE) + 1]; /* empty before the first */
    uint64_t offset;
    struct sha256_ctx hash;
};

int tw_consumer_download_new(struct tw_consumer_download **out, int64_t session_id,
                             int64_t trace_id) {
    *out = malloc(sizeof **out);
    if (!*out)
        return -ENOMEM;
    **out = (struct tw_consumer_download){.session_id = session_id, .trace_id = trace_id};
    return 0;
}

void tw_consumer_download_free(struct tw_consumer_download *download) {
    free(download);
}

static void check_file(struct tw_operation *operation) {
    const struct tw_consumer_download *download = operation->download;
    struct sha256_ctx hash = download->hash;
    uint8_t digest[SHA256_DIGEST_SIZE];
    char text[sizeof download->sha256] = "";
    sha256_digest(&hash, sizeof digest, digest);
    base16_encode_update(text, sizeof digest, digest);
    if (download->sha256[0] && strcmp(text, download->sha256) != 0 && operation->error.code == 0)
        tw_error_set(&operation->error, -EBADMSG,
                     "the trace does not match its checksum; get it again, and if that fails too, "
                     "the stored file is damaged");
}

/* The file at which a download goes on is announced again. */
static void begin_file(struct tw_operation *operation, struct tw_span sha256) {
    struct tw_consumer_download *download = operation->download;
    const bool goes_on = operation->number++ == 0 && download->sha256[0];
    if (goes_on)
        return;
    check_file(operation);
    if (operation->error.code < 0)
        return;
    snprintf(download->sha256, sizeof download->sha256, "%.*s", TW_SPAN_FORMAT(sha256));
    download->offset = 0;
    sha256_init(&download->hash);
}

static void on_downloaded(void *context, enum tw_reply_kind kind, struct tw_span reply) {
    struct tw_operation *operation = context;
    struct tw_consumer_download *download = operation->download;
    struct tw_wire_reader reader = tw_wire_reader_of(reply);
    for (struct tw_wire_field field; operation->error.code == 0 && tw_wire_next(&reader, &field);) {
        if (field.number == tracewire_ReadStoredTraceResponse_sha256_tag)
            begin_file(operation, field.bytes);
        if (field.number != tracewire_ReadStoredTraceResponse_data_tag || operation->number == 0)
            continue;
        if (!tw_operation_deliver(operation, field.bytes))
            return;
        sha256_update(&download->hash, field.bytes.size, field.bytes.data);
        download->offset += field.bytes.size;
    }
    note_read_error(operation, reply);
    if (kind == TW_REPLY_LAST && operation->number == 0 && operation->error.code == 0)
        tw_error_set(&operation->error, -ENOTSUP,
                     "the service gives no checksums; use a current tracewired in its place");
    else if (kind == TW_REPLY_LAST)
        check_file(operation);
    tw_operation_add_part(operation, kind, (struct tw_span){0});
}

/* The operation's `number` counts the files announced. */
static void begin_download(struct tw_operation *operation) {
    const struct tw_consumer_download *download = operation->download;
    tracewire_CatalogRequest arguments = {.has_trace_id = download->trace_id != 0,
                                          .trace_id = download->trace_id,
                                          .resume_sha256 = tw_span_of_text(download->sha256)};
    TW_SET(arguments, session_id, download->session_id);
    TW_SET(arguments, resume_offset, download->offset);
    TW_SET(arguments, caller_checks, true);
    tw_operation_call(operation, TW_RPC_READ_STORED_TRACE,
                      TW_MESSAGE(tracewire_CatalogRequest, &arguments), on_downloaded);
}

int tw_consumer_continue_download(struct tw_consumer *consumer,
                                  struct tw_consumer_download *download, tw_consumer_sink *sink,
                                  tw_consumer_callback *done, void *user) {
    struct tw_operation request = {.begin = begin_download,
                                   .done = done,
                                   .user = user,
                                   .holds_queue = true,
                                   .sink = sink,
                                   .download = download};
    if (!sink || !download)
        tw_error_set(&request.error, -EINVAL, "this needs a download and a sink");
    return tw_operation_submit(consumer, &request);
}
