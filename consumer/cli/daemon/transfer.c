#include "consumer/cli/daemon/transfer.h"

#include <sys/stat.h>

#include "consumer/cli/support/message.h"
#include "proto/perfetto/consumer_port.pb.h"
#include "proto/tracewire/ports.pb.h"

bool tw_transfer_recovers(struct tw_transfer *transfer, int rc) {
    if (!tw_outage_may_pass(rc, transfer->patience_ms) || transfer->output->write_code != 0)
        return false;
    const struct tw_outage outage = {.key = transfer->key,
                                     .patience_ms = transfer->patience_ms,
                                     .history = &transfer->outages,
                                     .signal_fd = -1,
                                     .output = transfer->output,
                                     .reads_buffers = transfer->key != 0};
    struct tw_error error;
    if (tw_outage_sit_out(&outage, transfer->consumer, &error) < 0)
        tw_fail("%s", error.text);
    return *transfer->consumer != NULL;
}

int tw_transfer_fail(const struct tw_transfer *transfer) {
    return *transfer->consumer ? tw_service_fail_read(*transfer->consumer, transfer->output)
                               : TW_EXIT_FAILURE;
}

static uint64_t given_field(const struct tw_consumer *consumer, uint32_t number) {
    return tw_wire_find(tw_service_answer(consumer), number).value;
}

static int clone_once(struct tw_transfer *transfer, const struct tw_consumer_target *source) {
    struct tw_consumer *consumer = *transfer->consumer;
    struct tw_output *output = transfer->output;
    const struct tw_consumer_clone_options options = {
        .size = sizeof options,
        .name = source->name,
        .id = source->id,
        .output_fd = tw_service_is_remote() ? NULL : &output->fd};
    int rc = tw_consumer_clone(consumer, &options, NULL, NULL);
    if (rc < 0)
        return rc;
    struct stat file;
    if (given_field(consumer, perfetto_CloneSessionResponse_was_write_into_file_tag) &&
        fstat(output->fd, &file) == 0)
        output->size = (uint64_t)file.st_size;
    const uint32_t grace_ms = tw_outage_grace_ms(transfer->patience_ms);
    if (grace_ms > 0 && (rc = tw_consumer_hold_session(consumer, grace_ms, NULL, NULL)) == 0)
        transfer->key = given_field(consumer, tracewire_ResumeResponse_key_tag);
    return rc;
}

int tw_transfer_clone(struct tw_transfer *transfer, const struct tw_consumer_target *source) {
    int rc;
    do
        rc = clone_once(transfer, source);
    while (tw_transfer_recovers(transfer, rc));
    return rc;
}

int tw_transfer_buffers(struct tw_transfer *transfer) {
    int rc;
    do
        rc = tw_consumer_read(*transfer->consumer, 0, tw_output_sink, NULL, transfer->output);
    while (transfer->key && tw_transfer_recovers(transfer, rc));
    if (transfer->key && transfer->output->write_code != 0)
        tw_outage_abandon(transfer->key);
    return rc;
}

static int download(struct tw_transfer *transfer, int64_t session_id, int64_t trace_id) {
    struct tw_consumer_download *progress;
    int rc = tw_consumer_download_new(&progress, session_id, trace_id);
    if (rc < 0) {
        tw_fail("out of memory");
        tw_consumer_drop(transfer->consumer);
        return rc;
    }
    do
        rc = tw_consumer_continue_download(*transfer->consumer, progress, tw_output_sink, NULL,
                                           transfer->output);
    while (tw_transfer_recovers(transfer, rc));
    tw_consumer_download_free(progress);
    return rc;
}

int tw_transfer_stored(struct tw_transfer *transfer, int64_t session_id, int64_t trace_id) {
    if (tw_service_is_remote())
        return download(transfer, session_id, trace_id);
    return tw_consumer_read_stored_trace(*transfer->consumer, session_id, trace_id, tw_output_sink,
                                         NULL, transfer->output);
}

int tw_transfer_describe(struct tw_transfer *transfer, int64_t session_id) {
    int rc;
    do
        rc = tw_consumer_describe_session(*transfer->consumer, session_id, NULL, NULL);
    while (tw_transfer_recovers(transfer, rc));
    return rc;
}
