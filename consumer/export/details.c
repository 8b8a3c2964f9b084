#include "consumer/export/details.h"

#include <errno.h>

#include "common/wire/writer.h"
#include "consumer/trace/packets/flows.h"

enum {
    ANNOTATION_JSON = 9,
    ANNOTATION_MEMBER = 11,
    ANNOTATION_ELEMENT = 12,
    ANNOTATION_STRING_ID = 17,
};

struct kept {
    struct tw_id_entry entry;
    size_t size;
    uint8_t encoded[];
};

static void put_interned(struct tw_bytes *out, const struct tw_sequence *sequence, uint32_t table,
                         const struct tw_wire_field *field) {
    const struct tw_span text = tw_name_text(tw_sequence_look_up(sequence, table, field->value));
    tw_wire_put_bytes(out, field->number, tw_span_of(&text, sizeof text));
}

static struct tw_span interned_in(const struct tw_wire_field *field) {
    struct tw_span text = {0};
    if (field->bytes.size == sizeof text)
        memcpy(&text, field->bytes.data, sizeof text);
    return text;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by `depth` */
static void put_argument(struct tw_bytes *out, const struct tw_sequence *sequence, uint32_t number,
                         struct tw_span argument, int depth) {
    const size_t begun = tw_wire_begin(out, number);
    struct tw_wire_reader reader = tw_wire_reader_of(argument);
    const uint8_t *start = reader.at;
    for (struct tw_wire_field field; tw_wire_next(&reader, &field); start = reader.at) {
        if (field.number == TW_ANNOTATION_NAME_ID)
            put_interned(out, sequence, TW_INTERNED_ARGUMENT_NAME, &field);
        else if (field.number == ANNOTATION_STRING_ID)
            put_interned(out, sequence, TW_INTERNED_ARGUMENT_TEXT, &field);
        else if (field.number != ANNOTATION_MEMBER && field.number != ANNOTATION_ELEMENT)
            tw_bytes_append(out, start, (size_t)(reader.at - start));
        else if (depth < TW_MAX_ARGUMENT_DEPTH)
            put_argument(out, sequence, field.number, field.bytes, depth + 1);
    }
    tw_wire_end(out, begun);
}

int tw_details_keep(struct tw_details *details, const struct tw_trace_event *event) {
    struct tw_bytes *out = &details->scratch;
    tw_bytes_clear(out);
    struct tw_wire_reader reader = tw_wire_reader_of(event->encoded);
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);) {
        if (field.number == TW_EVENT_ARGUMENT)
            put_argument(out, event->sequence, ANNOTATION_MEMBER, field.bytes, 1);
        else if (tw_field_names_flow(field.number) && field.type != TW_WIRE_BYTES)
            tw_wire_put_varint(out, field.number, field.value);
    }
    if (out->failed || out->size == 0)
        return out->failed ? -ENOMEM : 0;
    struct kept *kept = tw_id_map_obtain(&details->waiting, (struct tw_id){0, event->tag},
                                         sizeof *kept + out->size);
    if (!kept)
        return -ENOMEM;
    kept->size = out->size;
    memcpy(kept->encoded, out->data, out->size);
    return 0;
}

static struct kept *find(const struct tw_details *details, uint64_t tag) {
    return tw_id_map_find(&details->waiting, (struct tw_id){0, tag});
}

struct tw_span tw_details_borrow(const struct tw_details *details, uint64_t tag) {
    const struct kept *kept = find(details, tag);
    return kept ? tw_span_of(kept->encoded, kept->size) : (struct tw_span){0};
}

void tw_details_forget(struct tw_details *details, uint64_t tag) {
    struct kept *kept = find(details, tag);
    if (kept)
        HASH_DEL(details->waiting.entries, &kept->entry);
    free(kept);
}

void tw_details_deinit(struct tw_details *details) {
    tw_id_map_deinit(&details->waiting);
    tw_bytes_deinit(&details->scratch);
}

static struct tw_argument decode_argument(struct tw_span encoded) {
    static const enum tw_argument_kind kinds[] = {
        [TW_ANNOTATION_BOOL] = TW_ARGUMENT_BOOL,   [TW_ANNOTATION_UINT] = TW_ARGUMENT_UINT,
        [TW_ANNOTATION_INT] = TW_ARGUMENT_INT,     [TW_ANNOTATION_DOUBLE] = TW_ARGUMENT_REAL,
        [TW_ANNOTATION_STRING] = TW_ARGUMENT_TEXT, [TW_ANNOTATION_POINTER] = TW_ARGUMENT_POINTER,
        [ANNOTATION_JSON] = TW_ARGUMENT_TEXT,      [ANNOTATION_MEMBER] = TW_ARGUMENT_OBJECT,
        [ANNOTATION_ELEMENT] = TW_ARGUMENT_ARRAY,  [ANNOTATION_STRING_ID] = TW_ARGUMENT_TEXT,
    };
    struct tw_argument argument = {0};
    struct tw_wire_reader reader = tw_wire_reader_of(encoded);
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);) {
        if (field.number == TW_ANNOTATION_NAME_ID || field.number == ANNOTATION_STRING_ID)
            field.bytes = interned_in(&field);
        if (field.number == TW_ANNOTATION_NAME_ID || field.number == TW_ANNOTATION_NAME) {
            argument.name = field.bytes;
        } else if (field.number < TW_COUNT(kinds) && kinds[field.number] != TW_ARGUMENT_NULL) {
            argument.kind = kinds[field.number];
            argument.bits = field.value;
            argument.content = argument.kind >= TW_ARGUMENT_OBJECT ? encoded : field.bytes;
        }
    }
    return argument;
}

bool tw_argument_next(struct tw_wire_reader *reader, struct tw_argument *argument) {
    for (struct tw_wire_field field; tw_wire_next(reader, &field);) {
        if (field.number == ANNOTATION_MEMBER || field.number == ANNOTATION_ELEMENT) {
            *argument = decode_argument(field.bytes);
            return true;
        }
    }
    return false;
}
