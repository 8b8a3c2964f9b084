/* One thread's track events for one instance: a writer, the state that its packets build up in the
 * reader, and which of the thread's open slices the reader knows about.
 *
 * The reader's stack of slices stays right through any loss. An end is dropped if its begin was,
 * and an end that is dropped while its begin was not is written, marked as late, before anything
 * else. Only the thread itself touches a stream, from inside its guard. All zeros is unopened. */
#pragma once

#include "producer/sdk/guest/clock.h"
#include "producer/sdk/source/source.h"
#include "producer/sdk/track/preamble.h"

enum {
    TW_MAX_EVENT_BYTES = 7680,    /* with its name and category; it must fit in a new chunk */
    TW_EVENT_OVERHEAD_BYTES = 40, /* all but the arguments, and the slack of a whole-tail copy */
    TW_MAX_DROPPED_RUNS = 32,
    TW_LATE_END_BYTES = 64,
    TW_CACHED_TRACKS = 64,
};

/* Open slices at depths `first` to `last` whose begins were dropped. */
struct tw_dropped_run {
    uint64_t first;
    uint64_t last;
    enum tw_drop_cause cause;
};

struct tw_stream {
    const struct tw_instance *instance;
    uint32_t instance_bit;
    bool has_arguments;
    bool has_dynamic_names;
    uint64_t epoch; /* the instance's, as of the last preamble */
    struct tw_clock clock;
    uint64_t last_ns; /* where the reader's incremental clock stands */
    uint64_t depth;
    uint64_t dropped_depth; /* of the innermost open slice whose begin was dropped, or 0 */
    struct tw_writer writer;

    uint64_t serial;       /* of the instance that it is open to */
    uint64_t n_owed_ends;  /* all dropped for want of memory */
    uint64_t n_unreported; /* drops since the last WriterLoss, with the owed ends */
    size_t n_runs;
    struct tw_dropped_run runs[TW_MAX_DROPPED_RUNS];

    uint64_t tracks[TW_CACHED_TRACKS]; /* some of the uuids described since the last preamble */
    size_t n_ids_defined;              /* one past the highest */
    bool is_defined[TW_MAX_SYMBOLS];   /* by symbol id, since the last preamble */
};

/* The source's state on one thread. */
struct tw_track_local {
    uint32_t opened; /* the streams that have been used; the others' pages are untouched */
    struct tw_preamble preamble;
    struct tw_stream streams[TW_MAX_INSTANCES]; /* by instance slot */
};

/* Whether an open stream can take an event of `point`, which is of this `type`, as it stands. */
static inline bool tw_stream_is_ready(const struct tw_stream *stream, const struct tw_symbol *point,
                                      enum tw_event_type type, size_t event_bytes) {
    /* Relaxed: the stream acts only on what it copied from inside the latch. */
    return stream->epoch == atomic_load_explicit(&stream->instance->epoch, memory_order_relaxed) &&
           tw_writer_room(&stream->writer) >= event_bytes &&
           (type == TW_EVENT_TYPE_END ? stream->depth > stream->dropped_depth
                                      : stream->is_defined[point->id]);
}

/* Makes the stream ready. Otherwise returns false, having counted the event if it is a loss. */
bool tw_stream_prepare(struct tw_track_local *local, struct tw_instance *instance,
                       const struct tw_symbol *point, size_t event_bytes, uint64_t now_ns);

/* The parts of that, for events that are not on the thread's own track. The first opens the stream
 * to whichever instance now has the slot, and returns its epoch, or 0 for none. The second finds
 * room, and defines `point` if it has a category. */
uint64_t tw_stream_follow(struct tw_track_local *local, struct tw_instance *instance);
bool tw_stream_make_ready(struct tw_stream *stream, struct tw_preamble *preamble, uint64_t epoch,
                          const struct tw_symbol *point, size_t bytes, uint64_t now_ns,
                          enum tw_drop_cause *cause);
void tw_stream_count_drop(struct tw_stream *stream, enum tw_drop_cause cause);

/* Appends the fields of a TrackEvent that is a late end. */
void tw_stream_put_late_end(struct tw_bytes *event);

/* Has the next event of each of the thread's streams describe the thread and process again. */
void tw_stream_restart_all(struct tw_track_local *local);

/* Advances the reader's clock, never backwards, and returns by how much. */
static inline uint64_t tw_stream_advance(struct tw_stream *stream, uint64_t now_ns) {
    const uint64_t last_ns = stream->last_ns;
    stream->last_ns = TW_MAX(now_ns, last_ns);
    return stream->last_ns - last_ns;
}

/* Call for each event that is written. */
static inline void tw_stream_nest(struct tw_stream *stream, enum tw_event_type type) {
    stream->depth += type == TW_EVENT_TYPE_BEGIN;
    stream->depth -= type == TW_EVENT_TYPE_END;
}
