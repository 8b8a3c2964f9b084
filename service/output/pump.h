/* Moves a trace from its source to a consumer or a file, one bounded batch per turn of the loop.
 *
 * Compression and file writes run on a worker. The next batch is gathered only when the last one
 * has gone, so a slow destination costs no memory and delays nobody. */
#pragma once

#include "service/loop/loop.h"
#include "service/output/compress.h"
#include "service/output/file.h"

enum tw_batch_end {
    TW_BATCH_MORE,
    TW_BATCH_PAUSE, /* nothing more until the next tw_pump_wake() */
    TW_BATCH_LAST,
};

struct tw_pump_source {
    /* Appends whole records, until the batch holds about `enough` bytes. */
    enum tw_batch_end (*gather)(struct tw_pump_source *source, struct tw_bytes *batch,
                                size_t enough);
    /* If `gather` sets this, no more is gathered until the batch is safe in the file or the
     * consumer's socket, and `settled` has been told how long the output then is. */
    bool wants_settling;
    void (*settled)(struct tw_pump_source *source, uint64_t output_bytes);
    /* After a failed write: whether to try the same batch again in a while. */
    bool (*may_retry)(struct tw_pump_source *source, const struct tw_error *failure);
    /* After the last batch, a full file or a failure. It must free the pump. */
    void (*finished)(struct tw_pump_source *source, const struct tw_error *failure);
};

/* A consumer's connection. Whoever answers no to either question owes a tw_pump_wake(). */
struct tw_stream {
    bool (*has_room)(struct tw_stream *stream);
    bool (*is_drained)(struct tw_stream *stream);
    void (*deliver)(struct tw_stream *stream, struct tw_span records);
    void (*close)(struct tw_stream *stream, bool has_failed); /* when the pump is freed */
    /* Optional: how much it wants in a batch that is not compressed. */
    size_t (*batch_bytes)(struct tw_stream *stream);
};

struct tw_pump;

struct tw_pump *tw_pump_new(struct tw_loop *loop, struct tw_pump_source *source,
                            struct tw_codec codec);

/* One of these two gives the pump its destination, which holds `bytes` of the trace already. It
 * takes over the descriptor. */
void tw_pump_into_stream(struct tw_pump *pump, struct tw_stream *stream, uint64_t bytes);

void tw_pump_into_file(struct tw_pump *pump, int fd, uint64_t bytes, uint64_t max_bytes,
                       bool syncs_each_pass);

/* Makes the pump's file begin with all that `original` has gathered for its own. */
int tw_pump_continue_from(struct tw_pump *pump, const struct tw_pump *original);

/* Its `fd` and `start` never change. The rest is for a source that has been told `finished`. */
const struct tw_file *tw_pump_file(const struct tw_pump *pump);

void tw_pump_wake(struct tw_pump *pump);

/* From now on a pipe that takes nothing for some seconds is a failure. */
void tw_pump_limit_patience(struct tw_pump *pump);

/* Accepts NULL. */
void tw_pump_free(struct tw_pump *pump);
