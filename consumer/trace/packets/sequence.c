#include "consumer/trace/packets/sequence.h"

#include <errno.h>

#include "common/wire/profile_fields.h"
#include "consumer/trace/packets/expect.h"

/* TrackEvent.LegacyEvent, which Chromium still writes. */
enum legacy_field {
    LEGACY_PHASE = 2,
    LEGACY_DURATION_US = 3,
    LEGACY_UNSCOPED_ID = 6,
    LEGACY_LOCAL_ID = 10,
    LEGACY_GLOBAL_ID = 11,
};

/* Keyed by table and id. */
struct tw_interned_text {
    struct tw_id_entry entry;
    uint64_t generation;
    const struct tw_trace_name *name;
};

/* A text that is given either by its interned id or in full. */
struct reference {
    uint64_t id;
    struct tw_span text;
};

struct event_fields {
    uint32_t type;
    bool has_track;
    bool has_arguments;
    bool is_legacy;
    unsigned n_categories;
    struct reference name;
    struct reference category;
    uint64_t track_uuid;
};

void tw_sequence_deinit(struct tw_sequence *sequence) {
    free(sequence->clocks.items);
    tw_bytes_deinit(&sequence->held_descriptor);
    tw_id_map_deinit(&sequence->interned);
    tw_sample_state_clear(&sequence->samples);
}

void tw_sequence_clear_state(struct tw_sequence *sequence) {
    sequence->is_state_valid = true;
    sequence->generation++;
    sequence->default_clock = 0;
    sequence->default_track = NULL;
    tw_sample_state_clear(&sequence->samples);
}

static int apply_descriptor(struct tw_sequence *sequence, struct tw_trace_model *model,
                            struct tw_span descriptor) {
    const struct tw_trace_author author = {sequence->machine->id, sequence->trusted_pid,
                                           sequence->own_pid};
    struct tw_trace_track *track = tw_model_describe_track(model, &author, descriptor);
    if (!track)
        return -ENOMEM;
    if (track->is_thread)
        sequence->described_thread = track;
    return 0;
}

int tw_sequence_release_descriptor(struct tw_sequence *sequence, struct tw_trace_model *model) {
    if (sequence->held_descriptor.size == 0)
        return 0;
    const int rc = apply_descriptor(sequence, model, tw_bytes_span(&sequence->held_descriptor));
    tw_bytes_deinit(&sequence->held_descriptor);
    return rc;
}

/* A writer may describe any process, but the thread of its default track is its own. That tells the
 * pid it knows itself by, so a process that is described just before has to wait for it. */
int tw_sequence_describe_track(struct tw_sequence *sequence, struct tw_trace_model *model,
                               struct tw_span descriptor) {
    const bool is_learning = !sequence->own_pid && sequence->trusted_pid && sequence->default_track;
    if (is_learning && tw_wire_find(descriptor, TW_TRACK_FIELD_UUID).value ==
                           sequence->default_track->entry.id.number) {
        const struct tw_span thread = tw_wire_find(descriptor, TW_TRACK_FIELD_THREAD).bytes;
        sequence->own_pid = (int32_t)tw_wire_find(thread, TW_THREAD_PID).value;
    }
    const int rc = tw_sequence_release_descriptor(sequence, model);
    if (rc < 0)
        return rc;
    const uint64_t pid =
        tw_wire_find(tw_wire_find(descriptor, TW_TRACK_FIELD_PROCESS).bytes, TW_PROCESS_PID).value;
    if (!is_learning || pid == 0 || (int32_t)pid == sequence->trusted_pid)
        return apply_descriptor(sequence, model, descriptor);
    tw_bytes_append(&sequence->held_descriptor, descriptor.data, descriptor.size);
    return sequence->held_descriptor.failed ? -ENOMEM : 0;
}

int tw_sequence_set_defaults(struct tw_sequence *sequence, struct tw_trace_model *model,
                             struct tw_span defaults) {
    const struct tw_span for_events = tw_wire_find(defaults, TW_DEFAULTS_TRACK_EVENT).bytes;
    const uint64_t uuid = tw_wire_find(for_events, TW_EVENT_TRACK_UUID).value;
    sequence->default_clock = (uint32_t)tw_wire_find(defaults, TW_DEFAULTS_CLOCK_ID).value;
    sequence->default_track = uuid ? tw_model_track(model, sequence->machine->id, uuid) : NULL;
    if (uuid && !sequence->default_track)
        return -ENOMEM;
    return tw_sample_state_set_defaults(&sequence->samples, model,
                                        tw_wire_find(defaults, TW_DEFAULTS_PERF_SAMPLE).bytes);
}

/* Writers count their ids up from 1, so this seldom gives two texts one slot. */
static inline size_t slot_of(struct tw_id id) {
    return (size_t)(id.number + id.scope * (TW_RECENT_TEXTS / 4)) % TW_RECENT_TEXTS;
}

int tw_sequence_intern(struct tw_sequence *sequence, struct tw_trace_model *model,
                       struct tw_span interned_data) {
    struct tw_wire_reader reader = tw_wire_reader_of(interned_data);
    for (struct tw_wire_field table; tw_wire_next(&reader, &table);) {
        if (tw_sample_state_intern(&sequence->samples, table.number, table.bytes) < 0)
            return -ENOMEM;
        if (table.number != TW_INTERNED_CATEGORY && table.number != TW_INTERNED_EVENT_NAME &&
            table.number != TW_INTERNED_ARGUMENT_NAME && table.number != TW_INTERNED_ARGUMENT_TEXT)
            continue;
        const struct tw_id id = {table.number, tw_wire_find(table.bytes, TW_ENTRY_ID).value};
        struct tw_interned_text *interned =
            tw_id_map_obtain(&sequence->interned, id, sizeof *interned);
        if (!interned)
            return -ENOMEM;
        sequence->recent[slot_of(id)] = interned;
        interned->generation = sequence->generation;
        interned->name = tw_model_name(model, tw_wire_find(table.bytes, TW_ENTRY_TEXT).bytes);
        if (!interned->name)
            return -ENOMEM;
    }
    return 0;
}

struct tw_trace_process *tw_sequence_process(const struct tw_sequence *sequence,
                                             struct tw_trace_model *model) {
    const struct tw_trace_track *home = tw_sequence_home(sequence);
    if (home && home->process)
        return home->process;
    return tw_model_process(model, sequence->machine->id, sequence->trusted_pid);
}

static inline const struct tw_trace_name *look_up(const struct tw_sequence *sequence,
                                                  enum tw_interned_field table, uint64_t id) {
    const struct tw_id key = {table, id};
    const struct tw_interned_text *found = sequence->recent[slot_of(key)];
    if (TW_UNLIKELY(found && (found->entry.id.number != id || found->entry.id.scope != table)))
        found = tw_id_map_find(&sequence->interned, key);
    return found && found->generation == sequence->generation ? found->name : NULL;
}

const struct tw_trace_name *tw_sequence_look_up(const struct tw_sequence *sequence, uint32_t table,
                                                uint64_t id) {
    return look_up(sequence, (enum tw_interned_field)table, id);
}

/* False when memory is short. */
static inline bool resolve(const struct tw_sequence *sequence, struct tw_trace_model *model,
                           enum tw_interned_field table, const struct reference *reference,
                           const struct tw_trace_name **name) {
    if (TW_UNLIKELY(!reference->id && reference->text.data))
        return (*name = tw_model_name(model, reference->text));
    *name = reference->id ? look_up(sequence, table, reference->id) : NULL;
    return true;
}

/* The whole of most events, in the order of our SDK. */
static inline void read_usual_fields(struct tw_wire_reader *reader, struct event_fields *fields) {
    uint64_t type = 0;
    tw_expect_varint(reader, TW_EVENT_TYPE, &type);
    fields->type = (uint32_t)type;
    fields->n_categories = tw_expect_varint(reader, TW_EVENT_CATEGORY_ID, &fields->category.id);
    tw_expect_varint(reader, TW_EVENT_NAME_ID, &fields->name.id);
    for (struct tw_span argument; tw_expect_bytes(reader, TW_EVENT_ARGUMENT, &argument);)
        fields->has_arguments = true;
}

static inline bool read_fields(struct tw_span event, struct event_fields *fields) {
    struct tw_wire_reader reader = tw_wire_reader_of(event);
    read_usual_fields(&reader, fields);
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);) {
        switch (field.number) {
        case TW_EVENT_TYPE:
            fields->type = (uint32_t)field.value;
            break;
        case TW_EVENT_NAME_ID:
            fields->name.id = field.value;
            break;
        case TW_EVENT_NAME:
            fields->name.text = field.bytes;
            break;
        case TW_EVENT_CATEGORY_ID:
            fields->category.id = field.value;
            fields->n_categories++;
            break;
        case TW_EVENT_CATEGORY:
            fields->category.text = field.bytes;
            fields->n_categories++;
            break;
        case TW_EVENT_TRACK_UUID:
            fields->has_track = true;
            fields->track_uuid = field.value;
            break;
        case TW_EVENT_ARGUMENT:
            fields->has_arguments = true;
            break;
        case TW_EVENT_LEGACY:
            fields->is_legacy = true;
            break;
        default:
            break;
        }
    }
    return !reader.is_malformed;
}

/* False when memory is short. */
static bool join_categories(const struct tw_sequence *sequence, struct tw_trace_model *model,
                            struct tw_trace_event *event) {
    char room[TW_MAX_CATEGORY_BYTES];
    struct tw_bytes list = tw_bytes_fixed(room, sizeof room);
    struct tw_wire_reader reader = tw_wire_reader_of(event->encoded);
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);) {
        if (field.number != TW_EVENT_CATEGORY_ID && field.number != TW_EVENT_CATEGORY)
            continue;
        const struct tw_span text =
            field.number == TW_EVENT_CATEGORY
                ? field.bytes
                : tw_name_text(look_up(sequence, TW_INTERNED_CATEGORY, field.value));
        if (list.size > 0)
            tw_bytes_append(&list, ",", 1);
        tw_bytes_append(&list, text.data, text.size);
    }
    event->category = tw_model_name(model, tw_bytes_span(&list));
    return event->category;
}

static bool is_marked_late(const struct tw_sequence *sequence, struct tw_span event) {
    struct tw_wire_reader reader = tw_wire_reader_of(event);
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);) {
        if (field.number != TW_EVENT_ARGUMENT)
            continue;
        const uint64_t id = tw_wire_find(field.bytes, TW_ANNOTATION_NAME_ID).value;
        const struct tw_span name =
            id ? tw_name_text(look_up(sequence, TW_INTERNED_ARGUMENT_NAME, id))
               : tw_wire_find(field.bytes, TW_ANNOTATION_NAME).bytes;
        if (tw_span_is(name, TW_LATE_ANNOTATION))
            return tw_wire_find(field.bytes, TW_ANNOTATION_BOOL).value;
    }
    return false;
}

/* Sets the event's track, and from it the process and thread. False when memory is short. */
static inline bool place(const struct tw_sequence *sequence, struct tw_trace_model *model,
                         const struct event_fields *fields, struct tw_trace_event *event) {
    struct tw_trace_track *home = tw_sequence_home(sequence);
    struct tw_trace_track *track =
        home && !fields->has_track
            ? home
            : tw_model_track(model, sequence->machine->id, fields->track_uuid);
    if (!track)
        return false;
    if (!track->process)
        tw_track_inherit(track);
    event->track = track;
    event->process = track->process ? track->process : tw_sequence_process(sequence, model);
    event->thread = track->thread;
    if (!event->thread && home && home->process == event->process)
        event->thread = home->thread;
    return event->process;
}

/* The phases are those of Chrome's JSON format. */
static uint32_t type_of_phase(uint64_t phase) {
    switch (phase) {
    case 'B':
    case 'X':
    case 'b':
    case 'S':
        return TW_EVENT_TYPE_BEGIN;
    case 'E':
    case 'e':
    case 'F':
        return TW_EVENT_TYPE_END;
    case 'I':
    case 'i':
    case 'R':
    case 'n':
    case 'T':
    case 'p':
        return TW_EVENT_TYPE_INSTANT;
    default:
        return 0;
    }
}

/* Asynchronous events belong together if their category and id match, and for a local id also
 * their process. Returns NULL when memory is short. */
static const struct tw_trace_track *async_track(struct tw_trace_model *model, struct tw_span legacy,
                                                const struct tw_trace_event *event) {
    const struct tw_wire_field local = tw_wire_find(legacy, LEGACY_LOCAL_ID);
    const uint64_t id = local.value | tw_wire_find(legacy, LEGACY_UNSCOPED_ID).value |
                        tw_wire_find(legacy, LEGACY_GLOBAL_ID).value;
    const uint64_t category = event->category ? event->category->index + 1 : 0;
    const uint64_t process = local.number ? event->process->index + 1 : 0;
    return tw_model_track(model, (category + 1) << 32 | process, id);
}

/* False when memory is short. */
static bool apply_legacy(struct tw_trace_model *model, struct event_fields *fields,
                         struct tw_trace_event *event) {
    const struct tw_span legacy = tw_wire_find(event->encoded, TW_EVENT_LEGACY).bytes;
    const uint64_t phase = tw_wire_find(legacy, LEGACY_PHASE).value;
    if (phase == 0)
        return true;
    fields->type = type_of_phase(phase);
    event->is_complete = phase == 'X';
    event->duration_ns = tw_wire_find(legacy, LEGACY_DURATION_US).value * 1000;
    if (fields->type != 0 && strchr("benSTpF", (int)phase))
        event->track = async_track(model, legacy, event);
    return event->track;
}

int tw_sequence_decode_event(const struct tw_sequence *sequence, struct tw_trace_model *model,
                             struct tw_span encoded, struct tw_trace_event *event) {
    struct event_fields fields = {0};
    if (!read_fields(encoded, &fields))
        return -EBADMSG;
    /* By members: GCC would clear the whole with `rep stos`, a fifth of what an event costs. */
    event->encoded = encoded;
    event->is_complete = false;
    event->duration_ns = event->tag = 0;
    if (!resolve(sequence, model, TW_INTERNED_EVENT_NAME, &fields.name, &event->name) ||
        !resolve(sequence, model, TW_INTERNED_CATEGORY, &fields.category, &event->category) ||
        (TW_UNLIKELY(fields.n_categories > 1) && !join_categories(sequence, model, event)) ||
        !place(sequence, model, &fields, event) ||
        (TW_UNLIKELY(fields.is_legacy) && !apply_legacy(model, &fields, event)))
        return -ENOMEM;
    if (fields.type < TW_EVENT_TYPE_BEGIN || fields.type > TW_EVENT_TYPE_COUNTER)
        return TW_DECODED_OTHER;
    if (fields.name.id && !event->name && !sequence->is_state_valid)
        return TW_DECODED_STATE_LOST;
    event->sequence = sequence;
    event->type = (enum tw_event_type)fields.type;
    event->is_late = event->type == TW_EVENT_TYPE_END && fields.has_arguments &&
                     is_marked_late(sequence, event->encoded);
    return TW_DECODED_EVENT;
}
