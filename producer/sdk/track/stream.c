#include "producer/sdk/track/stream.h"

#include "common/wire/writer.h"
#include "producer/sdk/track/vocabulary/selection.h"

_Static_assert(TW_PREAMBLE_MAX_BYTES + TW_MAX_EVENT_BYTES < TW_CHUNK_PAYLOAD_BYTES,
               "an event fits in a new chunk");

/* ---- Following the instance ---- */

static void reopen(struct tw_stream *stream, const struct tw_instance *instance) {
    tw_writer_close(&stream->writer);
    tw_instance_open_writer(instance, &stream->writer, TW_PAGE_BYTES);
    stream->instance = instance;
    stream->instance_bit = UINT32_C(1) << tw_instance_slot(instance);
    stream->serial = instance->serial;
    stream->has_arguments = tw_selection_has_arguments(tw_bytes_span(&instance->config));
    stream->has_dynamic_names = tw_selection_has_dynamic_names(tw_bytes_span(&instance->config));
    stream->depth = stream->dropped_depth = 0;
    stream->n_owed_ends = stream->n_unreported = 0;
    stream->n_runs = 0;
}

uint64_t tw_stream_follow(struct tw_track_local *local, struct tw_instance *instance) {
    struct tw_stream *stream = &local->streams[tw_instance_slot(instance)];
    uint64_t epoch = atomic_load(&instance->epoch);
    if (epoch == 0 || epoch == stream->epoch)
        return epoch;
    if (!tw_latch_enter(&instance->latch))
        return 0;
    epoch = atomic_load(&instance->epoch);
    if (epoch != 0 && stream->serial != instance->serial)
        reopen(stream, instance);
    tw_latch_leave(&instance->latch);
    local->opened |= stream->instance_bit;
    return epoch;
}

void tw_stream_restart_all(struct tw_track_local *local) {
    local->preamble.stale_at_ns = 0;
    for (uint32_t open = local->opened; open; open &= open - 1)
        local->streams[__builtin_ctz(open)].epoch = UINT64_MAX; /* which no instance reaches */
}

/* ---- Losses ---- */

void tw_stream_count_drop(struct tw_stream *stream, enum tw_drop_cause cause) {
    tw_tally_add(stream->writer.tally, cause, 1);
    stream->n_unreported++;
}

/* When the runs overflow, the outermost is forgotten: slices that deep in losses are most likely
 * never ended, and if they are, the ends are merely written. */
static void push_dropped_begin(struct tw_stream *stream, enum tw_drop_cause cause) {
    const uint64_t depth = ++stream->depth;
    const bool extends_run = stream->n_runs > 0 && stream->dropped_depth == depth - 1 &&
                             stream->runs[stream->n_runs - 1].cause == cause;
    stream->dropped_depth = depth;
    if (extends_run) {
        stream->runs[stream->n_runs - 1].last = depth;
        return;
    }
    if (stream->n_runs == TW_MAX_DROPPED_RUNS)
        memmove(stream->runs, stream->runs + 1, --stream->n_runs * sizeof *stream->runs);
    stream->runs[stream->n_runs++] = (struct tw_dropped_run){depth, depth, cause};
}

/* An end with nothing open belongs to a slice from before the session, and is no loss. */
static void drop_unmatched_end(struct tw_stream *stream) {
    if (stream->depth == 0)
        return;
    struct tw_dropped_run *run = &stream->runs[stream->n_runs - 1];
    tw_stream_count_drop(stream, run->cause);
    stream->depth--;
    if (--run->last < run->first)
        stream->n_runs--;
    stream->dropped_depth = stream->n_runs ? stream->runs[stream->n_runs - 1].last : 0;
}

static void drop(struct tw_stream *stream, enum tw_event_type type, enum tw_drop_cause cause) {
    tw_stream_count_drop(stream, cause);
    if (type == TW_EVENT_TYPE_BEGIN) {
        push_dropped_begin(stream, cause);
    } else if (type == TW_EVENT_TYPE_END) {
        stream->depth--;
        stream->n_owed_ends++;
    }
}

void tw_stream_put_late_end(struct tw_bytes *event) {
    tw_wire_put_varint(event, TW_EVENT_TYPE, TW_EVENT_TYPE_END);
    const size_t argument = tw_wire_begin(event, TW_EVENT_ARGUMENT);
    tw_wire_put_bytes(event, TW_ANNOTATION_NAME, tw_span_of_text(TW_LATE_ANNOTATION));
    tw_wire_put_varint(event, TW_ANNOTATION_BOOL, true);
    tw_wire_end(event, argument);
}

static void write_late_end(struct tw_stream *stream, uint64_t now_ns) {
    struct tw_bytes out = tw_writer_begin_packet(&stream->writer);
    tw_wire_put_varint(&out, TW_PACKET_TIMESTAMP, tw_stream_advance(stream, now_ns));
    tw_wire_put_varint(&out, TW_PACKET_SEQUENCE_FLAGS, TW_SEQUENCE_NEEDS_STATE);
    const size_t event = tw_wire_begin(&out, TW_PACKET_TRACK_EVENT);
    tw_stream_put_late_end(&out);
    tw_wire_end(&out, event);
    tw_writer_end_packet(&stream->writer, &out);

    tw_tally_add(stream->writer.tally, TW_DROP_MEMORY_FULL, -1);
    stream->n_owed_ends--;
    stream->n_unreported--;
}

/* ---- Incremental state ---- */

static void restart(struct tw_stream *stream, struct tw_preamble *preamble, uint64_t now_ns) {
    memset(stream->is_defined, false, stream->n_ids_defined);
    stream->n_ids_defined = 0;
    memset(stream->tracks, 0, sizeof stream->tracks);
    tw_stream_advance(stream, now_ns);
    tw_preamble_write(preamble, &stream->writer, stream->last_ns,
                      stream->n_unreported - stream->n_owed_ends);
    stream->n_unreported = stream->n_owed_ends;
}

static void mark_defined(struct tw_stream *stream, uint16_t id) {
    stream->is_defined[id] = true;
    stream->n_ids_defined = TW_MAX(stream->n_ids_defined, (size_t)id + 1);
}

static void define(struct tw_stream *stream, const struct tw_symbol *point) {
    if (point->type == TW_EVENT_TYPE_COUNTER) {
        tw_preamble_define_counter(&stream->writer, point);
    } else {
        const uint16_t category_id = point->category->id;
        tw_preamble_define_name(&stream->writer, point, !stream->is_defined[category_id]);
        mark_defined(stream, category_id);
    }
    mark_defined(stream, point->id);
}

/* Finds room for `bytes` in a chunk whose state is of this epoch. */
static bool make_room(struct tw_stream *stream, struct tw_preamble *preamble, uint64_t epoch,
                      size_t bytes, uint64_t now_ns, enum tw_drop_cause *cause) {
    const size_t room = tw_writer_room(&stream->writer);
    if (stream->epoch == epoch && room >= bytes)
        return true;
    /* Without a chunk there is no room, so the epoch can be noted even if none is to be had. */
    stream->epoch = epoch;
    if (room < TW_PREAMBLE_MAX_BYTES + bytes &&
        !tw_writer_next_chunk(&stream->writer, now_ns, cause))
        return false;
    restart(stream, preamble, now_ns);
    return true;
}

/* Pays the ends that are owed, then finds room for the event and defines what it refers to. */
bool tw_stream_make_ready(struct tw_stream *stream, struct tw_preamble *preamble, uint64_t epoch,
                          const struct tw_symbol *point, size_t bytes, uint64_t now_ns,
                          enum tw_drop_cause *cause) {
    const bool is_named = point->category != NULL;
    *cause = TW_DROP_NO_WRITER;
    if (point->tail_size == 0)
        return false;
    *cause = TW_DROP_TOO_LARGE;
    if ((bytes += is_named ? tw_preamble_definition_bytes(point) : 0) > TW_MAX_EVENT_BYTES)
        return false;
    while (stream->n_owed_ends > 0) {
        if (!make_room(stream, preamble, epoch, TW_LATE_END_BYTES, now_ns, cause))
            return false;
        write_late_end(stream, now_ns);
    }
    if (!make_room(stream, preamble, epoch, bytes, now_ns, cause))
        return false;
    if (is_named && !stream->is_defined[point->id])
        define(stream, point);
    return true;
}

bool tw_stream_prepare(struct tw_track_local *local, struct tw_instance *instance,
                       const struct tw_symbol *point, size_t event_bytes, uint64_t now_ns) {
    struct tw_stream *stream = &local->streams[tw_instance_slot(instance)];
    const uint64_t epoch = tw_stream_follow(local, instance);
    if (epoch == 0)
        return false;

    if (point->type == TW_EVENT_TYPE_END && stream->depth == stream->dropped_depth) {
        drop_unmatched_end(stream);
        return false;
    }
    enum tw_drop_cause cause;
    if (tw_stream_make_ready(stream, &local->preamble, epoch, point, event_bytes, now_ns, &cause))
        return true;
    drop(stream, point->type, cause);
    return false;
}
