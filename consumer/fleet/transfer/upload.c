/* Every attempt reads the stored trace from its start, so that the daemon checks all of it against
 * the catalog's SHA-256. What the checkpoint covers is only summed, and compared with it. */
#include "consumer/fleet/transfer/upload.h"

#include <fcntl.h>

#include "common/base/checksum.h"
#include "common/base/random.h"
#include "consumer/fleet/bus/jetstream/streams.h"
#include "consumer/fleet/transfer/checkpoint.h"
#include "consumer/fleet/transfer/chunk.h"
#include "consumer/fleet/transfer/spool.h"

enum {
    MIN_CHUNK_BYTES = 16 * 1024,
    CAPPED_CHUNKS_PER_S = 4, /* at least, so that a cap is met without long bursts */
    NAP_MS = 100,
};

struct attempt {
    struct tw_bus *bus;
    const struct tw_upload *upload;
    int checkpoint_fd;
    struct tw_checkpoint sent;

    uint64_t read_bytes;
    uint32_t read_checksum;
    struct tw_chunk_codec codec;
    uint64_t paid_until_ns; /* the cap allows what has been sent by this time */
    struct tw_error error;
};

/* ---- The daemon ---- */

static void drop_consumer(struct tw_consumer **slot) {
    tw_consumer_free(*slot);
}

static int open_daemon(struct tw_consumer **out, const struct tw_upload *upload,
                       struct tw_error *error) {
    const struct tw_consumer_options options = {.size = sizeof options,
                                                .address = upload->daemon_address};
    const int rc = tw_consumer_new(out, &options);
    return rc < 0 ? tw_error_set(error, -ECONNREFUSED, "cannot connect to the daemon: %s",
                                 strerror(-rc))
                  : 0;
}

static int fail_as_daemon(const struct tw_consumer *consumer, struct tw_error *error) {
    const struct tw_consumer_result *result = tw_consumer_last_result(consumer);
    return tw_error_set(error, result->code == -EIO ? -ENODATA : -ECONNREFUSED, "%s",
                        result->message);
}

/* ---- Where to go on ---- */

static int start_over(struct attempt *attempt, const char *cause) {
    attempt->sent = (struct tw_checkpoint){0};
    tw_checkpoint_save(attempt->checkpoint_fd, &attempt->sent);
    return tw_error_set(&attempt->error, -ESTALE, "%s, so the upload begins anew", cause);
}

/* Chunks age out, and a stream can be purged, made anew, or lose its end in a power cut. */
static bool has_chunks(const struct tw_bus_stream_state *stream, const struct tw_checkpoint *sent) {
    return stream->created_ns == sent->stream_created_ns &&
           stream->first_sequence <= sent->first_sequence &&
           stream->last_sequence >= sent->last_sequence;
}

static int find_place(struct attempt *attempt) {
    struct tw_bus_stream_state stream;
    if (tw_bus_stream_state(attempt->bus, TW_STREAM_TRACES, &stream, &attempt->error) < 0)
        return attempt->error.code;
    if (tw_checkpoint_load(attempt->checkpoint_fd, &attempt->sent) &&
        has_chunks(&stream, &attempt->sent))
        return 0;
    const uint64_t cap = attempt->upload->max_bytes_per_s;
    const uint64_t wanted_bytes =
        cap ? TW_MAX(cap / CAPPED_CHUNKS_PER_S, MIN_CHUNK_BYTES) : UINT64_MAX;
    attempt->sent =
        (struct tw_checkpoint){.upload = tw_random_fresh(),
                               .stream_created_ns = stream.created_ns,
                               .chunk_bytes = (uint32_t)TW_MIN(wanted_bytes, TW_CHUNK_MAX_BYTES)};
    return 0;
}

/* ---- Chunks ---- */

static int report_progress(struct attempt *attempt) {
    const struct tw_upload *upload = attempt->upload;
    if (!upload->on_progress || upload->on_progress(upload->context, attempt->sent.trace_bytes))
        return 0;
    return tw_error_set(&attempt->error, -ECANCELED, "the upload was stopped");
}

/* A chunk is paid for before it goes, so the cap holds across uploads and restarts too. Time spent
 * otherwise counts toward this chunk alone: a stall earns no burst. */
static int await_turn(struct attempt *attempt, size_t size) {
    const uint64_t cap = attempt->upload->max_bytes_per_s;
    if (cap == 0)
        return 0;
    uint64_t now_ns = tw_clock_ns(CLOCK_MONOTONIC);
    attempt->paid_until_ns = TW_MAX(attempt->paid_until_ns + size * TW_NS_PER_S / cap, now_ns);
    for (; now_ns < attempt->paid_until_ns; now_ns = tw_clock_ns(CLOCK_MONOTONIC)) {
        if (report_progress(attempt) < 0)
            return attempt->error.code;
        const uint64_t nap_ns = TW_MIN(attempt->paid_until_ns - now_ns, NAP_MS * TW_NS_PER_MS);
        nanosleep(&(struct timespec){.tv_nsec = (long)nap_ns}, NULL);
    }
    return 0;
}

static int send_chunk(struct attempt *attempt, struct tw_span data) {
    struct tw_checkpoint *sent = &attempt->sent;
    const struct tw_upload *upload = attempt->upload;
    tracewire_FleetChunk chunk = {0};
    TW_SET(chunk, upload, sent->upload);
    TW_SET(chunk, offset, sent->trace_bytes);
    if (tw_chunk_pack(&attempt->codec, data, &chunk) < 0)
        return tw_error_no_memory(&attempt->error);
    uint64_t sequence;
    if (await_turn(attempt, chunk.zstd.size) < 0 ||
        tw_bus_publish(attempt->bus,
                       tw_bus_address_of(TW_TOPIC_CHUNK, upload->host, upload->capture),
                       TW_MESSAGE(tracewire_FleetChunk, &chunk), &sequence, &attempt->error) < 0)
        return attempt->error.code;
    if (sequence <= sent->last_sequence)
        return start_over(attempt, "the servers have lost chunks that they had acknowledged");

    if (sent->n_chunks++ == 0)
        sent->first_sequence = sequence;
    sent->last_sequence = sequence;
    sent->trace_bytes += data.size;
    sent->stored_bytes += chunk.zstd.size;
    sent->checksum = attempt->read_checksum = tw_chunk_chain(sent->checksum, chunk.checksum);
    tw_checkpoint_save(attempt->checkpoint_fd, sent);
    return report_progress(attempt);
}

static int check_sent_part(struct attempt *attempt) {
    if (attempt->read_bytes == attempt->sent.trace_bytes &&
        attempt->read_checksum == attempt->sent.checksum)
        return 0;
    return start_over(attempt, "the stored trace is not the one that was being sent");
}

static int take_piece(struct attempt *attempt, struct tw_span piece) {
    if (attempt->read_bytes < attempt->sent.trace_bytes)
        attempt->read_checksum = tw_chunk_chain(attempt->read_checksum, tw_checksum(piece));
    else if (check_sent_part(attempt) < 0 || send_chunk(attempt, piece) < 0)
        return attempt->error.code;
    attempt->read_bytes += piece.size;
    return 0;
}

static void drop_spool(struct tw_spool **slot) {
    tw_spool_free(*slot);
}

static int send_chunks(struct attempt *attempt, struct tw_consumer *consumer) {
    const struct tw_upload *upload = attempt->upload;
    const size_t chunk_bytes = attempt->sent.chunk_bytes;
    TW_AUTO(drop_spool)
    struct tw_spool *spool =
        tw_spool_new(consumer, upload->session_id, upload->trace_id, chunk_bytes);
    if (!spool)
        return tw_error_no_memory(&attempt->error);
    attempt->paid_until_ns = tw_clock_ns(CLOCK_MONOTONIC);
    struct tw_span piece;
    while ((piece = tw_spool_next(spool)).size == chunk_bytes)
        if (take_piece(attempt, piece) < 0)
            return attempt->error.code;
    if (tw_consumer_last_result(consumer)->code < 0)
        return fail_as_daemon(consumer, &attempt->error);
    if (piece.size > 0 && take_piece(attempt, piece) < 0)
        return attempt->error.code;
    return check_sent_part(attempt);
}

/* ---- The manifest ---- */

static int send_manifest(struct attempt *attempt) {
    const struct tw_checkpoint *sent = &attempt->sent;
    const struct tw_upload *upload = attempt->upload;
    struct tw_bus_stream_state stream;
    if (tw_bus_stream_state(attempt->bus, TW_STREAM_TRACES, &stream, &attempt->error) < 0)
        return attempt->error.code;
    if (sent->n_chunks > 0 && !has_chunks(&stream, sent))
        return start_over(attempt, "the first chunks have left the stream; if this goes on, raise "
                                   "the bandwidth cap or fleet init's --max-age");

    tracewire_FleetManifest manifest = upload->notes;
    TW_SET(manifest, upload, sent->upload);
    TW_SET(manifest, trace_bytes, sent->trace_bytes);
    TW_SET(manifest, stored_bytes, sent->stored_bytes);
    TW_SET(manifest, n_chunks, (uint32_t)sent->n_chunks);
    TW_SET(manifest, checksum, sent->checksum);
    TW_SET(manifest, first_sequence, sent->first_sequence);
    return tw_bus_publish(attempt->bus,
                          tw_bus_address_of(TW_TOPIC_MANIFEST, upload->host, upload->capture),
                          TW_MESSAGE(tracewire_FleetManifest, &manifest), NULL, &attempt->error);
}

static void attempt_deinit(struct attempt *attempt) {
    tw_close_slot(&attempt->checkpoint_fd);
    tw_chunk_codec_deinit(&attempt->codec);
}

static int try_upload(struct tw_bus *bus, const struct tw_upload *upload, uint64_t *trace_bytes,
                      struct tw_error *error) {
    TW_AUTO(drop_consumer) struct tw_consumer *consumer = NULL;
    if (open_daemon(&consumer, upload, error) < 0)
        return -ECONNREFUSED;
    /* A catalog that cannot be written removes nothing, and can still be read. */
    const int rc =
        tw_consumer_pin_trace(consumer, upload->session_id, upload->trace_id, NULL, NULL);
    if (rc < 0 && rc != -EIO)
        return fail_as_daemon(consumer, error);

    TW_AUTO(attempt_deinit)
    struct attempt attempt = {
        .bus = bus,
        .upload = upload,
        .checkpoint_fd = open(upload->checkpoint_path, O_RDWR | O_CREAT | O_CLOEXEC, 0600)};
    if (find_place(&attempt) < 0 || send_chunks(&attempt, consumer) < 0 ||
        send_manifest(&attempt) < 0)
        return tw_error_set(error, attempt.error.code, "%s", attempt.error.text);
    *trace_bytes = attempt.sent.trace_bytes;
    return 0;
}

int tw_upload_send(struct tw_bus *bus, const struct tw_upload *upload, uint64_t *trace_bytes,
                   struct tw_error *error) {
    const int rc = try_upload(bus, upload, trace_bytes, error);
    return rc == -ESTALE ? try_upload(bus, upload, trace_bytes, error) : rc;
}

int tw_upload_release(const struct tw_upload *upload, struct tw_error *error) {
    unlink(upload->checkpoint_path);
    TW_AUTO(drop_consumer) struct tw_consumer *consumer = NULL;
    if (open_daemon(&consumer, upload, error) < 0)
        return -ECONNREFUSED;
    if (tw_consumer_unpin_trace(consumer, upload->session_id, upload->trace_id, NULL, NULL) == 0)
        return 0;
    tw_error_set(error, -ECONNREFUSED, "%s", tw_consumer_last_result(consumer)->message);
    /* A session that was removed took its pins with it. */
    const bool is_gone =
        tw_consumer_describe_session(consumer, upload->session_id, NULL, NULL) == -EIO;
    return is_gone ? 0 : -ECONNREFUSED;
}
