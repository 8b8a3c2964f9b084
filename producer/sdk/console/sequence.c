#include "producer/sdk/console/sequence.h"

#include "common/wire/writer.h"

/* An entry for which there is no room is left out whole. */
static void define(struct tw_sequence *sequence, uint32_t table, struct tw_span entry) {
    struct tw_bytes out = tw_bytes_fixed(sequence->definitions, sizeof sequence->definitions);
    out.size = sequence->definitions_size;
    tw_wire_put_bytes(&out, table, entry);
    if (!out.failed)
        sequence->definitions_size = out.size;
}

static void intern(struct tw_sequence *sequence, struct tw_span tables) {
    struct tw_wire_reader reader = tw_wire_reader_of(tables);
    for (struct tw_wire_field entry; tw_wire_next(&reader, &entry);)
        if (entry.number <= TW_INTERNED_ARGUMENT_NAME)
            define(sequence, entry.number, entry.bytes);
}

static void set_clock(struct tw_sequence *sequence, struct tw_span snapshot) {
    struct tw_wire_reader reader = tw_wire_reader_of(snapshot);
    for (struct tw_wire_field clock; tw_wire_next(&reader, &clock);) {
        if (tw_wire_find(clock.bytes, TW_READING_IS_INCREMENTAL).value) {
            sequence->delta_clock = tw_wire_find(clock.bytes, TW_READING_CLOCK_ID).value;
            sequence->delta_clock_ns = tw_wire_find(clock.bytes, TW_READING_TIMESTAMP).value;
        }
    }
}

static void set_defaults(struct tw_sequence *sequence, struct tw_span defaults) {
    const struct tw_span event = tw_wire_find(defaults, TW_DEFAULTS_TRACK_EVENT).bytes;
    sequence->default_clock = tw_wire_find(defaults, TW_DEFAULTS_CLOCK_ID).value;
    sequence->default_track = tw_wire_find(event, TW_EVENT_TRACK_UUID).value;
}

static uint64_t time_of(struct tw_sequence *sequence, struct tw_span packet) {
    const uint64_t timestamp = tw_wire_find(packet, TW_PACKET_TIMESTAMP).value;
    const uint64_t own_clock = tw_wire_find(packet, TW_PACKET_TIMESTAMP_CLOCK_ID).value;
    const uint64_t clock = own_clock ? own_clock : sequence->default_clock;
    if (clock == 0 || clock != sequence->delta_clock)
        return timestamp;
    sequence->delta_clock_ns += timestamp;
    return sequence->delta_clock_ns;
}

uint64_t tw_sequence_advance(struct tw_sequence *sequence, struct tw_span packet) {
    if (tw_wire_find(packet, TW_PACKET_SEQUENCE_FLAGS).value & TW_SEQUENCE_STATE_CLEARED)
        memset(sequence, 0, offsetof(struct tw_sequence, definitions));
    struct tw_wire_reader reader = tw_wire_reader_of(packet);
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);) {
        if (field.number == TW_PACKET_INTERNED_DATA)
            intern(sequence, field.bytes);
        else if (field.number == TW_PACKET_TRACK_DESCRIPTOR)
            define(sequence, TW_SEQUENCE_TRACKS, field.bytes);
        else if (field.number == TW_PACKET_CLOCK_SNAPSHOT)
            set_clock(sequence, field.bytes);
        else if (field.number == TW_PACKET_DEFAULTS)
            set_defaults(sequence, field.bytes);
    }
    return time_of(sequence, packet);
}

struct tw_span tw_sequence_find(const struct tw_sequence *sequence, uint32_t table, uint64_t id) {
    struct tw_span found = {0};
    struct tw_wire_reader reader =
        tw_wire_reader_of(tw_span_of(sequence->definitions, sequence->definitions_size));
    for (struct tw_wire_field entry; tw_wire_next(&reader, &entry);)
        if (entry.number == table && tw_wire_find(entry.bytes, TW_ENTRY_ID).value == id)
            found = entry.bytes;
    return found;
}

struct tw_span tw_sequence_text(const struct tw_sequence *sequence, struct tw_span message,
                                uint32_t text_field, uint32_t id_field, uint32_t table) {
    const struct tw_wire_field id = tw_wire_find(message, id_field);
    return id.number
               ? tw_wire_find(tw_sequence_find(sequence, table, id.value), TW_ENTRY_TEXT).bytes
               : tw_wire_find(message, text_field).bytes;
}
