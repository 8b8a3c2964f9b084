/* A download of a stored trace, which outlives its consumers and checks each file against its
 * SHA-256. */
#include <errno.h>
#include <nettle/base16.h>
#include <nettle/sha2.h>
#include <stdio.h>

#include "common/wire/reader.h"
#include "consumer/client/operations/catalog.h"
#include "proto/tracewire/catalog.pb.h"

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
    tw_catalog_note_read_error(operation, reply);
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
