#include "consumer/merge/rewrite.h"

#include "common/wire/alignment_fields.h"
#include "common/wire/reader.h"
#include "common/wire/trace_fields.h"
#include "common/wire/writer.h"
#include "consumer/trace/kernel/fields.h"
#include "consumer/trace/model/clocks.h"

enum change {
    DROP,
    UUID,
    TIME,
    TIME_DELTAS,  /* packed, and only the first is absolute */
    PREVIOUS_END, /* Perfetto would hide every machine's scheduling before the last one's */
    NESTED,
    SNAPSHOT,
    READING,
    BUNDLE,
};

/* A list ends with a field of 0. */
struct rule {
    uint32_t field;
    enum change change;
    const struct rule *nested;
};

#define RULES(...) ((const struct rule[]){__VA_ARGS__, {0}})
#define CHANGE(number, how)                                                                        \
    { .field = (number), .change = (how) }
#define WITHIN(number, ...)                                                                        \
    { (number), NESTED, RULES(__VA_ARGS__) }

/* clang-format off */
enum {
    PACKET_SYS_STATS = 7, PACKET_PROCESS_STATS = 9,
    EVENT_EXTRA_TRACK = 31, EVENT_EXTRA_DOUBLE_TRACK = 45,
    PROCESS_START = 7, TREE_END = 3, PROCESS_STATS_END = 2, SYS_STATS_END = 9,
};

/* For a TrackEvent and for its defaults. */
static const struct rule event_rules[] = {
    CHANGE(TW_EVENT_TRACK_UUID, UUID),
    CHANGE(EVENT_EXTRA_TRACK, UUID),
    CHANGE(EVENT_EXTRA_DOUBLE_TRACK, UUID),
    {0},
};

static const struct rule packet_rules[] = {
    CHANGE(TW_PACKET_TIMESTAMP, DROP),
    CHANGE(TW_PACKET_SEQUENCE_ID, DROP),
    {TW_PACKET_TRACK_EVENT, NESTED, event_rules},
    CHANGE(TW_PACKET_TIMESTAMP_CLOCK_ID, DROP),
    CHANGE(TW_PACKET_MACHINE_ID, DROP),
    CHANGE(TW_PACKET_CLOCK_SNAPSHOT, SNAPSHOT),
    CHANGE(TW_PACKET_FTRACE_EVENTS, BUNDLE),
    WITHIN(TW_PACKET_DEFAULTS, {TW_DEFAULTS_TRACK_EVENT, NESTED, event_rules}),
    WITHIN(TW_PACKET_TRACK_DESCRIPTOR,
           CHANGE(TW_TRACK_FIELD_UUID, UUID),
           CHANGE(TW_TRACK_FIELD_PARENT_UUID, UUID),
           WITHIN(TW_TRACK_FIELD_PROCESS, CHANGE(PROCESS_START, TIME))),
    WITHIN(TW_PACKET_PROCESS_TREE, CHANGE(TREE_END, TIME)),
    WITHIN(PACKET_PROCESS_STATS, CHANGE(PROCESS_STATS_END, TIME)),
    WITHIN(PACKET_SYS_STATS, CHANGE(SYS_STATS_END, TIME)),
    {0},
};

static const struct rule snapshot_rules[] = {
    CHANGE(TW_SNAPSHOT_CLOCK, READING),
    CHANGE(TW_SNAPSHOT_PRIMARY_CLOCK, DROP),
    {0},
};

static const struct rule boot_clock_bundle_rules[] = {
    WITHIN(TW_BUNDLE_EVENT, CHANGE(TW_FTRACE_EVENT_TIME, TIME)),
    WITHIN(TW_BUNDLE_COMPACT,
           CHANGE(TW_COMPACT_SWITCH_TIME, TIME_DELTAS),
           CHANGE(TW_COMPACT_WAKING_TIME, TIME_DELTAS)),
    CHANGE(TW_BUNDLE_LAST_READ, PREVIOUS_END),
    CHANGE(TW_BUNDLE_PREVIOUS_END, PREVIOUS_END),
    CHANGE(TW_BUNDLE_MERGED_PREVIOUS_END, PREVIOUS_END),
    {0},
};

static const struct rule other_clock_bundle_rules[] = {
    CHANGE(TW_BUNDLE_BOOT_TIME, TIME),
    CHANGE(TW_BUNDLE_LAST_READ, PREVIOUS_END),
    CHANGE(TW_BUNDLE_PREVIOUS_END, PREVIOUS_END),
    {0},
};
/* clang-format on */

/* One to one. The order of two salts matters, so merges of merges stay apart too. 0 is the root. */
static uint64_t own_uuid(const struct tw_rewrite *rewrite, uint64_t uuid) {
    return uuid ? (uuid ^ rewrite->salt) * UINT64_C(0x9e3779b97f4a7c15) : 0;
}

static bool put_deltas(const struct tw_rewrite *rewrite, const struct tw_wire_field *field,
                       struct tw_bytes *out) {
    if (field->bytes.size == 0)
        return true;
    const uint8_t *end = field->bytes.data + field->bytes.size;
    uint64_t first_ns;
    const uint8_t *rest = tw_varint_read(field->bytes.data, end, &first_ns);
    if (!rest)
        return false;
    uint8_t moved[TW_VARINT_MAX_BYTES];
    const size_t begun = tw_wire_begin(out, field->number);
    tw_bytes_append(out, moved,
                    (size_t)(tw_varint_write(moved, first_ns + rewrite->shift_ns) - moved));
    tw_bytes_append(out, rest, (size_t)(end - rest));
    tw_wire_end(out, begun);
    return true;
}

static void put_reading(const struct tw_rewrite *rewrite, struct tw_span reading,
                        struct tw_bytes *out) {
    const uint64_t clock = tw_wire_find(reading, TW_READING_CLOCK_ID).value;
    if (clock != TW_CLOCK_BOOTTIME)
        tw_wire_put_bytes(out, TW_SNAPSHOT_CLOCK, reading);
    if (clock != (rewrite->stand_in ? rewrite->stand_in : TW_CLOCK_BOOTTIME))
        return;
    const size_t begun = tw_wire_begin(out, TW_SNAPSHOT_CLOCK);
    tw_wire_put_varint(out, TW_READING_CLOCK_ID, TW_CLOCK_BOOTTIME);
    tw_wire_put_varint(out, TW_READING_TIMESTAMP, tw_reading_ns(reading) + rewrite->shift_ns);
    tw_wire_end(out, begun);
}

static bool apply(const struct tw_rewrite *rewrite, const struct rule *rules,
                  struct tw_span message, struct tw_bytes *out);

static bool put_nested(const struct tw_rewrite *rewrite, const struct rule *rules,
                       const struct tw_wire_field *field, struct tw_bytes *out) {
    const size_t begun = tw_wire_begin(out, field->number);
    const bool is_sound = apply(rewrite, rules, field->bytes, out);
    tw_wire_end(out, begun);
    return is_sound;
}

static bool put_bundle(const struct tw_rewrite *rewrite, const struct tw_wire_field *field,
                       struct tw_bytes *out) {
    if (tw_wire_find(field->bytes, TW_BUNDLE_CLOCK).value == 0)
        return put_nested(rewrite, boot_clock_bundle_rules, field, out);
    return put_nested(rewrite, other_clock_bundle_rules, field, out);
}

static bool put_changed(const struct tw_rewrite *rewrite, const struct rule *rules,
                        const struct rule *rule, const struct tw_wire_field *field,
                        struct tw_bytes *out) {
    switch (rule->change) {
    case DROP:
        break;
    case UUID:
        tw_wire_put_varint(out, field->number, own_uuid(rewrite, field->value));
        break;
    case TIME:
        tw_wire_put_varint(out, field->number, field->value + rewrite->shift_ns);
        break;
    case PREVIOUS_END:
        if (field->value != 0)
            tw_wire_put_varint(out, TW_BUNDLE_MERGED_PREVIOUS_END,
                               field->value +
                                   (rules == boot_clock_bundle_rules ? rewrite->shift_ns : 0));
        break;
    case READING:
        put_reading(rewrite, field->bytes, out);
        break;
    case TIME_DELTAS:
        return put_deltas(rewrite, field, out);
    case NESTED:
        return put_nested(rewrite, rule->nested, field, out);
    case SNAPSHOT:
        return put_nested(rewrite, snapshot_rules, field, out);
    case BUNDLE:
        return put_bundle(rewrite, field, out);
    }
    return true;
}

/* Recurses only as deep as the rules nest. */
static bool apply(const struct tw_rewrite *rewrite, const struct rule *rules,
                  struct tw_span message, struct tw_bytes *out) {
    if (message.size == 0)
        return true;
    struct tw_wire_reader reader = tw_wire_reader_of(message);
    const uint8_t *uncopied = reader.at, *start = reader.at;
    for (struct tw_wire_field field; tw_wire_next(&reader, &field); start = reader.at) {
        const struct rule *rule = rules;
        while (rule->field != 0 && rule->field != field.number)
            rule++;
        if (rule->field == 0)
            continue;
        if (start > uncopied)
            tw_bytes_append(out, uncopied, (size_t)(start - uncopied));
        uncopied = reader.at;
        if (!put_changed(rewrite, rules, rule, &field, out))
            return false;
    }
    if (reader.at > uncopied)
        tw_bytes_append(out, uncopied, (size_t)(reader.at - uncopied));
    return !reader.is_malformed;
}

bool tw_rewrite_packet(const struct tw_rewrite *rewrite, struct tw_span packet,
                       struct tw_bytes *out) {
    return apply(rewrite, packet_rules, packet, out);
}
