#include "service/output/pump.h"

#include <errno.h>
#include <fcntl.h>

#include "service/loop/worker.h"

enum {
    BATCH_BYTES = 256 * 1024,
    LIMITED_PATIENCE_MS = 5000,
    RETRY_MS = 1000
};

struct tw_pump {
    struct tw_timer step;
    struct tw_pump_source *source; /* NULL once freed with a job still out */
    struct tw_stream *stream;
    struct tw_codec codec;
    struct tw_worker *worker;
    bool is_busy, was_woken;
    bool awaits_drain, is_retrying, has_just_delivered;
    uint64_t output_bytes; /* delivered, or in the file when the last job came back */

    /* The worker's while `is_busy`, though the loop may still read `batch`. */
    struct tw_job job;
    struct tw_file file;
    struct tw_bytes batch, packed;
    enum tw_batch_end end;
    struct tw_error failure;
    struct {
        int fd;
        off_t offset;
        uint64_t size;
    } prefix;
};

static void destroy(struct tw_pump *pump) {
    tw_worker_close(pump->worker);
    tw_close_slot(&pump->file.fd);
    tw_close_slot(&pump->prefix.fd);
    tw_bytes_deinit(&pump->batch);
    tw_bytes_deinit(&pump->packed);
    free(pump);
}

static struct tw_span output_of(const struct tw_pump *pump) {
    return tw_bytes_span(pump->codec.kind == TW_CODEC_NONE ? &pump->batch : &pump->packed);
}

static int write_batch(struct tw_pump *pump) {
    struct tw_file *file = &pump->file;
    TW_AUTO_CLOSE int prefix_fd = tw_take_fd(&pump->prefix.fd);
    int rc = 0;
    if (pump->is_retrying && tw_file_cut_back(file->fd, (uint64_t)file->start, pump->output_bytes))
        file->bytes = pump->output_bytes;
    if (prefix_fd >= 0)
        rc = tw_file_copy(file, prefix_fd, pump->prefix.offset, pump->prefix.size, &pump->failure);
    if (rc == 0)
        rc = tw_file_append(file, output_of(pump), &pump->failure);
    if (file->is_full)
        pump->end = TW_BATCH_LAST;
    const bool syncs =
        pump->end == TW_BATCH_LAST || (pump->end == TW_BATCH_PAUSE && file->syncs_each_pass);
    return rc == 0 && syncs ? tw_file_sync(file, &pump->failure) : rc;
}

static void run_job(struct tw_job *job) {
    struct tw_pump *pump = TW_CONTAINER_OF(job, struct tw_pump, job);
    if (pump->codec.kind != TW_CODEC_NONE && pump->batch.size > 0)
        tw_compress(pump->codec, tw_bytes_span(&pump->batch), &pump->packed);
    if (pump->packed.failed)
        tw_error_no_memory(&pump->failure);
    else if (pump->file.fd >= 0)
        write_batch(pump);
}

/* One huge packet should not pin its memory for the rest of the session. */
static void recycle(struct tw_bytes *bytes) {
    if (bytes->capacity > 4 * BATCH_BYTES)
        tw_bytes_deinit(bytes);
    tw_bytes_clear(bytes);
}

static void conclude_batch(struct tw_pump *pump) {
    struct tw_pump_source *source = pump->source;
    if (source->wants_settling && pump->failure.code == 0 && !pump->file.is_full) {
        if ((pump->awaits_drain = pump->stream && !pump->stream->is_drained(pump->stream)))
            return;
        source->wants_settling = false;
        source->settled(source, pump->output_bytes);
    }
    if (pump->failure.code != 0 || pump->end == TW_BATCH_LAST) {
        const struct tw_error failure = pump->failure;
        source->finished(source, failure.code != 0 ? &failure : NULL);
    } else if (pump->end == TW_BATCH_MORE || pump->was_woken) {
        tw_timer_soon(&pump->step);
    }
}

static void complete_batch(struct tw_pump *pump) {
    if (pump->batch.failed && pump->failure.code == 0)
        tw_error_no_memory(&pump->failure);
    pump->has_just_delivered = pump->stream && !pump->packed.failed && output_of(pump).size > 0;
    if (pump->has_just_delivered)
        pump->stream->deliver(pump->stream, output_of(pump));
    pump->output_bytes =
        pump->stream ? pump->output_bytes + output_of(pump).size : pump->file.bytes;
    recycle(&pump->batch);
    recycle(&pump->packed);
    conclude_batch(pump);
}

static void on_job_done(struct tw_job *job) {
    struct tw_pump *pump = TW_CONTAINER_OF(job, struct tw_pump, job);
    pump->is_busy = false;
    if (!pump->source) {
        destroy(pump);
        return;
    }
    pump->is_retrying = pump->failure.code != 0 && pump->file.is_regular &&
                        pump->source->may_retry(pump->source, &pump->failure);
    if (pump->is_retrying) {
        pump->failure.code = 0;
        tw_bytes_clear(&pump->packed);
        tw_timer_start(&pump->step, RETRY_MS);
    } else {
        complete_batch(pump);
    }
}

/* A worker has to be woken for each batch, and a small one compresses badly. */
static size_t batch_bytes(const struct tw_pump *pump) {
    const bool may_choose =
        pump->stream && pump->stream->batch_bytes && pump->codec.kind == TW_CODEC_NONE;
    return may_choose ? pump->stream->batch_bytes(pump->stream) : BATCH_BYTES;
}

static void on_step(struct tw_timer *timer) {
    struct tw_pump *pump = TW_CONTAINER_OF(timer, struct tw_pump, step);
    if (pump->awaits_drain) {
        conclude_batch(pump);
        return;
    }
    /* Sending gets a turn to itself, so a request, which takes two, meets one gathering at most. */
    if (pump->has_just_delivered) {
        pump->has_just_delivered = false;
        tw_timer_soon(timer);
        return;
    }
    if (pump->stream && !pump->stream->has_room(pump->stream))
        return;
    if (!pump->is_retrying) {
        pump->was_woken = false;
        pump->end = pump->source->gather(pump->source, &pump->batch, batch_bytes(pump));
    }
    const bool needs_worker =
        !pump->stream || (pump->codec.kind != TW_CODEC_NONE && pump->batch.size > 0);
    if (needs_worker && !pump->worker && tw_worker_new(&pump->worker, timer->loop) < 0)
        tw_error_set(&pump->failure, -EAGAIN,
                     "the service cannot start a thread to write the trace; raise its limit on "
                     "processes");
    if (needs_worker && pump->worker) {
        tw_timer_stop(&pump->step);
        pump->is_busy = true;
        tw_worker_submit(pump->worker, &pump->job);
    } else {
        complete_batch(pump);
    }
}

struct tw_pump *tw_pump_new(struct tw_loop *loop, struct tw_pump_source *source,
                            struct tw_codec codec) {
    struct tw_pump *pump = malloc(sizeof *pump);
    if (!pump)
        return NULL;
    *pump = (struct tw_pump){.source = source,
                             .codec = codec,
                             .job = {.run = run_job, .done = on_job_done},
                             .file.fd = -1,
                             .prefix.fd = -1};
    tw_timer_init(&pump->step, loop, on_step);
    return pump;
}

void tw_pump_into_stream(struct tw_pump *pump, struct tw_stream *stream, uint64_t bytes) {
    pump->stream = stream;
    pump->output_bytes = bytes;
}

void tw_pump_into_file(struct tw_pump *pump, int fd, uint64_t bytes, uint64_t max_bytes,
                       bool syncs_each_pass) {
    pump->output_bytes = bytes;
    tw_file_init(&pump->file, fd, bytes, max_bytes, syncs_each_pass);
}

int tw_pump_continue_from(struct tw_pump *pump, const struct tw_pump *original) {
    pump->prefix.fd = fcntl(original->file.fd, F_DUPFD_CLOEXEC, 0);
    if (pump->prefix.fd < 0)
        return -errno;
    pump->prefix.offset = original->file.start;
    pump->prefix.size = original->output_bytes;
    /* A batch that is being written has left the buffers but is not yet counted. */
    tw_bytes_append(&pump->batch, original->batch.data, original->batch.size);
    return pump->batch.failed ? -ENOMEM : 0;
}

const struct tw_file *tw_pump_file(const struct tw_pump *pump) {
    return &pump->file;
}

void tw_pump_wake(struct tw_pump *pump) {
    pump->was_woken = true;
    if (!pump->is_busy)
        tw_timer_soon(&pump->step);
}

void tw_pump_limit_patience(struct tw_pump *pump) {
    atomic_store(&pump->file.patience_ms, LIMITED_PATIENCE_MS);
}

void tw_pump_free(struct tw_pump *pump) {
    if (!pump)
        return;
    tw_timer_stop(&pump->step);
    if (pump->stream)
        pump->stream->close(pump->stream, !pump->is_busy && pump->failure.code != 0);
    pump->source = NULL;
    atomic_store(&pump->file.patience_ms, 0);
    if (!pump->is_busy)
        destroy(pump);
}
