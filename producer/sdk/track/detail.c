#include "producer/sdk/track/detail.h"

#include "common/wire/writer.h"
#include "producer/sdk/runtime.h"
#include "producer/sdk/track/encode.h"
#include "producer/sdk/track/gaps.h"
#include "producer/sdk/track/vocabulary/uuid.h"

enum {
    EVENT_BYTES = 96, /* all but its text and arguments */
    TRACK_BYTES = 64, /* all of a descriptor but its text */
    LOCATION_FILE = 2,
    LOCATION_FUNCTION = 3,
    LOCATION_LINE = 4,
};

/* What Perfetto's SDK shows in place of a name that the session must not have. */
#define FILTERED_NAME "FILTERED"

/* Points that need no definition. */
static const struct tw_symbol bare_points[] = {
    [TW_EVENT_TYPE_BEGIN] = {.type = TW_EVENT_TYPE_BEGIN, .tail_size = 1},
    [TW_EVENT_TYPE_END] = {.type = TW_EVENT_TYPE_END, .tail_size = 1},
    [TW_EVENT_TYPE_INSTANT] = {.type = TW_EVENT_TYPE_INSTANT, .tail_size = 1},
    [TW_EVENT_TYPE_COUNTER] = {.type = TW_EVENT_TYPE_COUNTER, .tail_size = 1},
};

#define FOR_EACH_ARG(arg, detail)                                                                  \
    for (const struct tw_arg *(arg) = (detail)->args;                                              \
         (size_t)((arg) - (detail)->args) < (detail)->n_args; (arg)++)

static struct tw_span name_of(const struct tw_arg *arg) {
    return tw_span_of(arg->name, arg->name_size);
}

/* ---- Tracks ---- */

static bool is_track(const struct tw_arg *arg) {
    return arg->type >= TW_ARG_TRACK && arg->type <= TW_ARG_GLOBAL_TRACK;
}

static uint64_t parent_of(const struct tw_arg *track, uint64_t previous) {
    if (track->type == TW_ARG_GLOBAL_TRACK)
        return 0;
    if (track->type == TW_ARG_THREAD_TRACK)
        return tw_preamble_thread_uuid(gettid());
    return previous ? previous : tw_runtime_identity()->uuid;
}

static void put_counter(struct tw_bytes *out, const struct tw_detail *detail) {
    static const char *const known_units[] = {"ns", "count", "bytes"}; /* numbered from 1 */
    const size_t counter = tw_wire_begin(out, TW_TRACK_FIELD_COUNTER);
    tw_wire_put_bytes(out, TW_COUNTER_FIELD_CATEGORY, detail->category);
    size_t i = 0;
    while (i < TW_COUNT(known_units) &&
           !tw_span_equal(detail->unit, tw_span_of_text(known_units[i])))
        i++;
    if (i < TW_COUNT(known_units))
        tw_wire_put_varint(out, TW_COUNTER_FIELD_UNIT, i + 1);
    else if (detail->unit.size > 0)
        tw_wire_put_bytes(out, TW_COUNTER_FIELD_UNIT_NAME, detail->unit);
    tw_wire_end(out, counter);
}

/* Unless this chunk is known to have it. `counter` is NULL for a track of slices. */
static void describe_track(struct tw_stream *stream, uint64_t uuid, uint64_t parent,
                           struct tw_span name, const struct tw_detail *counter) {
    uint64_t *cached = &stream->tracks[uuid % TW_CACHED_TRACKS];
    if (*cached == uuid)
        return;
    *cached = uuid;
    struct tw_bytes out = tw_writer_begin_packet(&stream->writer);
    const size_t track = tw_wire_begin(&out, TW_PACKET_TRACK_DESCRIPTOR);
    tw_wire_put_varint(&out, TW_TRACK_FIELD_UUID, uuid);
    if (parent)
        tw_wire_put_varint(&out, TW_TRACK_FIELD_PARENT_UUID, parent);
    tw_wire_put_bytes(&out, TW_TRACK_FIELD_NAME, name);
    if (counter)
        put_counter(&out, counter);
    tw_wire_end(&out, track);
    tw_writer_end_packet(&stream->writer, &out);
}

/* Returns the innermost track that the arguments name, or 0. Describes each, given a stream. */
static uint64_t walk_tracks(const struct tw_detail *detail, struct tw_stream *stream) {
    uint64_t uuid = 0;
    FOR_EACH_ARG(arg, detail) {
        if (!is_track(arg))
            continue;
        const uint64_t parent = parent_of(arg, uuid);
        uuid = tw_uuid_derive(parent, name_of(arg), arg->bits);
        if (stream)
            describe_track(stream, uuid, parent, name_of(arg), NULL);
    }
    return uuid;
}

/* ---- Reading the arguments ---- */

static struct tw_span constant_name(const struct tw_detail *detail) {
    return detail->point ? detail->point->text : tw_span_of_text(FILTERED_NAME);
}

/* An end takes these from its begin. */
static bool is_left_out(const struct tw_detail *detail, const struct tw_arg *arg) {
    return detail->type == TW_EVENT_TYPE_END &&
           (arg->type == TW_ARG_NAME || arg->type == TW_ARG_LOCATION || arg->type == TW_ARG_UNIT);
}

void tw_detail_read_arguments(struct tw_detail *detail) {
    if (detail->point)
        detail->category = tw_symbol_text(detail->point->category);
    detail->bytes = EVENT_BYTES;
    if (detail->type != TW_EVENT_TYPE_END)
        detail->bytes += detail->category.size + detail->name.size;
    if (detail->type == TW_EVENT_TYPE_COUNTER)
        detail->bytes += TRACK_BYTES + constant_name(detail).size;
    FOR_EACH_ARG(arg, detail) {
        if (is_left_out(detail, arg))
            continue;
        const size_t bytes = tw_encode_bound(arg, 1) - TW_EVENT_OVERHEAD_BYTES;
        *(tw_arg_is_annotation(arg) ? &detail->annotation_bytes : &detail->bytes) += bytes;
        if (is_track(arg))
            detail->bytes += TRACK_BYTES - TW_ARGUMENT_OVERHEAD_BYTES;
        else if (arg->type == TW_ARG_LOCATION)
            detail->bytes += strlen(arg->data);
        else if (arg->type == TW_ARG_NAME && arg->name_size > 0)
            detail->name = name_of(arg);
        else if (arg->type == TW_ARG_UNIT)
            detail->unit = name_of(arg);
        else if (arg->type == TW_ARG_TIME)
            detail->time = arg;
    }
    if (!detail->track)
        detail->track = walk_tracks(detail, NULL);
}

/* ---- Packets ---- */

static void put_fixed64(struct tw_bytes *out, uint32_t field, uint64_t bits) {
    uint8_t encoded[16];
    tw_bytes_append(out, encoded, (size_t)(tw_encode_fixed64(encoded, field, bits) - encoded));
}

static void put_location(struct tw_bytes *out, const struct tw_arg *arg) {
    const size_t location = tw_wire_begin(out, TW_EVENT_SOURCE_LOCATION);
    tw_wire_put_bytes(out, LOCATION_FILE, tw_span_of_text(arg->data));
    tw_wire_put_bytes(out, LOCATION_FUNCTION, name_of(arg));
    tw_wire_put_varint(out, LOCATION_LINE, arg->bits);
    tw_wire_end(out, location);
}

static void put_arguments(struct tw_bytes *out, const struct tw_detail *detail,
                          bool with_annotations) {
    FOR_EACH_ARG(arg, detail) {
        if (tw_arg_is_annotation(arg) && with_annotations)
            out->size =
                (size_t)(tw_encode_argument(out->data + out->size, NULL, arg, TW_LONG) - out->data);
        else if (arg->type == TW_ARG_FLOW && arg->bits)
            put_fixed64(out, TW_EVENT_FLOW_ID, arg->bits);
        else if (arg->type == TW_ARG_FLOW_END && arg->bits)
            put_fixed64(out, TW_EVENT_TERMINATING_FLOW_ID, arg->bits);
        else if (arg->type == TW_ARG_LOCATION && !is_left_out(detail, arg))
            put_location(out, arg);
    }
}

/* One event on its way into one stream. */
struct writing {
    const struct tw_detail *detail;
    struct tw_stream *stream;
    const struct tw_symbol *point; /* what the stream must define for it */
    bool with_annotations;
    size_t bytes;
    uint64_t now_ns;
};

static bool shows_dynamic_name(const struct writing *writing) {
    return writing->detail->name.data && writing->stream->has_dynamic_names;
}

static struct tw_span shown_name(const struct writing *writing) {
    return shows_dynamic_name(writing) ? writing->detail->name : constant_name(writing->detail);
}

static void put_names(struct tw_bytes *out, const struct writing *writing) {
    const struct tw_symbol *category = writing->point->category;
    if (category)
        tw_wire_put_varint(out, TW_EVENT_CATEGORY_ID, category->id);
    else
        tw_wire_put_bytes(out, TW_EVENT_CATEGORY, writing->detail->category);
    if (category && !shows_dynamic_name(writing))
        tw_wire_put_varint(out, TW_EVENT_NAME_ID, writing->point->id);
    else
        tw_wire_put_bytes(out, TW_EVENT_NAME, shown_name(writing));
}

/* A reader rejects two descriptors of one uuid that differ, so all that they hold goes into it. */
static uint64_t describe_counter(const struct writing *writing) {
    const struct tw_detail *detail = writing->detail;
    if (writing->point->category)
        return tw_preamble_counter_uuid(writing->point);
    const uint64_t parent = detail->track ? detail->track : tw_runtime_identity()->uuid;
    /* Such a one is described just as a constant trace point's, and shares its track. */
    const bool is_plain = !detail->track && detail->unit.size == 0 && shows_dynamic_name(writing);
    const uint64_t kind = tw_uuid_derive(tw_uuid_derive(0, detail->category, 0), detail->unit, 0);
    const uint64_t uuid =
        is_plain ? parent ^ tw_uuid_counter_key(detail->category, detail->name)
                 : tw_uuid_derive(parent, detail->name.data ? detail->name : constant_name(detail),
                                  kind);
    describe_track(writing->stream, uuid, parent, shown_name(writing), detail);
    return uuid;
}

/* A time of the caller's choosing leaves the incremental clock where it stands. */
static size_t begin_event(struct tw_bytes *out, const struct writing *writing, uint64_t track) {
    const struct tw_arg *time = writing->detail->time;
    *out = tw_writer_begin_packet(&writing->stream->writer);
    tw_wire_put_varint(out, TW_PACKET_TIMESTAMP,
                       time ? time->bits : tw_stream_advance(writing->stream, writing->now_ns));
    if (time)
        tw_wire_put_varint(out, TW_PACKET_TIMESTAMP_CLOCK_ID, TW_CLOCK_BOOTTIME);
    tw_wire_put_varint(out, TW_PACKET_SEQUENCE_FLAGS, TW_SEQUENCE_NEEDS_STATE);
    const size_t event = tw_wire_begin(out, TW_PACKET_TRACK_EVENT);
    if (track)
        tw_wire_put_varint(out, TW_EVENT_TRACK_UUID, track);
    return event;
}

static void write_event(const struct writing *writing) {
    const struct tw_detail *detail = writing->detail;
    const bool is_counter = detail->type == TW_EVENT_TYPE_COUNTER;
    walk_tracks(detail, writing->stream);
    struct tw_bytes out;
    const size_t event =
        begin_event(&out, writing, is_counter ? describe_counter(writing) : detail->track);
    tw_wire_put_varint(&out, TW_EVENT_TYPE, detail->type);
    if (is_counter && detail->args->type == TW_ARG_DOUBLE)
        put_fixed64(&out, TW_EVENT_DOUBLE_COUNTER_VALUE, detail->args->bits);
    else if (is_counter)
        tw_wire_put_varint(&out, TW_EVENT_COUNTER_VALUE, detail->args->bits);
    else
        put_arguments(&out, detail, writing->with_annotations);
    if (!is_counter && detail->type != TW_EVENT_TYPE_END)
        put_names(&out, writing);
    tw_wire_end(&out, event);
    tw_writer_end_packet(&writing->stream->writer, &out);
}

static void write_late_end(const struct writing *writing) {
    walk_tracks(writing->detail, writing->stream);
    struct tw_bytes out;
    const size_t event = begin_event(&out, writing, writing->detail->track);
    tw_stream_put_late_end(&out);
    tw_wire_end(&out, event);
    tw_writer_end_packet(&writing->stream->writer, &out);
}

/* ---- Writing, or counting the loss ---- */

static bool is_on_named_track(const struct tw_detail *detail) {
    return detail->track && detail->type != TW_EVENT_TYPE_COUNTER;
}

/* Pays the ends that the track is owed, then finds room for the event. */
static bool make_ready(const struct writing *writing, struct tw_preamble *preamble, uint64_t epoch,
                       struct tw_gap_state *gap, enum tw_drop_cause *cause) {
    struct tw_stream *stream = writing->stream;
    while (tw_stream_make_ready(stream, preamble, epoch, writing->point,
                                writing->bytes + TW_LATE_END_BYTES, writing->now_ns, cause)) {
        if (gap->n_owed_ends == 0)
            return true;
        write_late_end(writing);
        tw_tally_add(stream->writer.tally, gap->end_cause, -1);
        gap->n_owed_ends--;
    }
    return false;
}

static void write_on_named_track(const struct writing *writing, struct tw_preamble *preamble,
                                 uint64_t epoch) {
    const struct tw_detail *detail = writing->detail;
    struct tw_stream *stream = writing->stream;
    struct tw_gap_state gap = tw_gaps_load(tw_instance_slot(stream->instance), detail->track);
    enum tw_drop_cause cause = gap.begin_cause;
    const bool is_orphan = detail->type == TW_EVENT_TYPE_END && tw_gap_lacks_begin(&gap);
    if (!is_orphan && make_ready(writing, preamble, epoch, &gap, &cause)) {
        write_event(writing);
        tw_gap_note_written(&gap, detail->type);
    } else if (tw_gap_note_dropped(&gap, detail->type, cause)) {
        /* Any thread may yet write this end, and could not take back a count in the trace. */
        tw_tally_add(stream->writer.tally, cause, 1);
    } else {
        tw_stream_count_drop(stream, cause);
    }
    tw_gaps_store(&gap);
}

static const struct tw_symbol *point_to_define(const struct tw_detail *detail) {
    const bool has_own_counter_track =
        detail->type == TW_EVENT_TYPE_COUNTER &&
        (detail->track || detail->name.data || detail->unit.size > 0);
    return detail->point && !has_own_counter_track ? detail->point : &bare_points[detail->type];
}

void tw_detail_write(const struct tw_detail *detail, struct tw_track_local *local,
                     struct tw_instance *instance) {
    struct tw_stream *stream = &local->streams[tw_instance_slot(instance)];
    const uint64_t epoch = tw_stream_follow(local, instance);
    if (epoch == 0)
        return;
    /* An end gives up arguments that are too large, rather than leave its slice open. */
    const bool is_end_too_large =
        detail->type == TW_EVENT_TYPE_END &&
        detail->bytes + detail->annotation_bytes + TW_LATE_END_BYTES > TW_MAX_EVENT_BYTES;
    const bool with_annotations = stream->has_arguments && !is_end_too_large;
    const struct writing writing = {
        .detail = detail,
        .stream = stream,
        .point = point_to_define(detail),
        .with_annotations = with_annotations,
        .bytes = detail->bytes + (with_annotations ? detail->annotation_bytes : 0),
        .now_ns = tw_clock_now(&stream->clock),
    };
    if (is_on_named_track(detail)) {
        write_on_named_track(&writing, &local->preamble, epoch);
    } else if (tw_stream_prepare(local, instance, writing.point, writing.bytes, writing.now_ns)) {
        write_event(&writing);
        tw_stream_nest(stream, detail->type);
    }
}

void tw_detail_note_drop(const struct tw_detail *detail, const struct tw_instance *instance,
                         enum tw_drop_cause cause) {
    if (!is_on_named_track(detail))
        return;
    struct tw_gap_state gap = tw_gaps_load(tw_instance_slot(instance), detail->track);
    tw_gap_note_dropped(&gap, detail->type, cause);
    tw_gaps_store(&gap);
}
