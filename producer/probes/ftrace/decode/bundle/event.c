#include "producer/probes/ftrace/decode/bundle/event.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/wire/writer.h"
#include "producer/probes/ftrace/decode/format/formats.h"

enum {
    BUNDLE_EVENT = 2
};

enum event_field {
    EVENT_TIME = 1,
    EVENT_TID = 2,
    EVENT_FLAGS = 5,
    EVENT_GENERIC = 327,
};

enum generic_field {
    GENERIC_NAME = 1,
    GENERIC_FIELD = 2
};

enum value_field {
    VALUE_NAME = 1,
    VALUE_TEXT = 3,
    VALUE_SIGNED = 4,
    VALUE_UNSIGNED = 5,
};

static bool is_address(const struct tw_ftrace_event_writer *writer,
                       const struct tw_ftrace_field *field, uint64_t value) {
    if (field->content == TW_FTRACE_WORD)
        return tw_ftrace_is_kernel_address(writer->addresses, value);
    return field->content != TW_FTRACE_NUMBER;
}

/* The value as a trace may show it. */
static uint64_t shown(const struct tw_ftrace_event_writer *writer,
                      const struct tw_ftrace_field *field, uint64_t value) {
    return is_address(writer, field, value) ? tw_ftrace_address_alias(writer->addresses, value)
                                            : value;
}

/* ---- Typed ---- */

static void put_typed_scalar(const struct tw_ftrace_event_writer *writer,
                             const struct tw_ftrace_field *field, uint64_t value) {
    struct tw_bytes *out = &writer->bundle->fields;
    if (field->content == TW_FTRACE_TEXT) {
        const struct tw_span text = tw_ftrace_formats_string(writer->formats, value);
        if (text.data)
            tw_wire_put_bytes(out, field->number, text);
    } else if (field->content == TW_FTRACE_FUNCTION) {
        tw_wire_put_varint(out, field->number,
                           tw_ftrace_bundle_function_id(writer->bundle, writer->addresses, value));
    } else {
        tw_wire_put_varint(out, field->number, shown(writer, field, value));
    }
}

static void put_typed_field(const struct tw_ftrace_event_writer *writer,
                            const struct tw_ftrace_field *field,
                            const struct tw_ftrace_record *record) {
    struct tw_bytes *out = &writer->bundle->fields;
    if (field->storage == TW_FTRACE_SCALAR) {
        put_typed_scalar(writer, field, tw_ftrace_integer(field, record));
    } else if (field->content == TW_FTRACE_TEXT) {
        tw_wire_put_bytes(out, field->number, tw_ftrace_text(field, record));
    } else {
        const struct tw_span array = tw_ftrace_array(field, record);
        for (size_t at = 0; at + field->item_bytes <= array.size; at += field->item_bytes)
            tw_wire_put_varint(out, field->number,
                               shown(writer, field, tw_ftrace_item(field, array.data + at)));
    }
}

/* ---- Generic ---- */

/* The function or constant string that the value points to, or the absent span. */
static struct tw_span name_of(const struct tw_ftrace_event_writer *writer,
                              const struct tw_ftrace_field *field, uint64_t value) {
    if (!is_address(writer, field, value))
        return (struct tw_span){0};
    const struct tw_span text = tw_ftrace_formats_string(writer->formats, value);
    return text.data ? text : tw_span_of_text(tw_ftrace_address_name(writer->addresses, value));
}

static void put_generic_scalar(const struct tw_ftrace_event_writer *writer,
                               const struct tw_ftrace_field *field, uint64_t value) {
    struct tw_bytes *out = &writer->bundle->fields;
    const struct tw_span name = name_of(writer, field, value);
    if (name.data)
        tw_wire_put_bytes(out, VALUE_TEXT, name);
    else
        tw_wire_put_varint(out, field->is_signed ? VALUE_SIGNED : VALUE_UNSIGNED,
                           shown(writer, field, value));
}

/* An array of small items may be a structure, with pointers in it. */
static bool may_hide_address(const struct tw_ftrace_addresses *addresses,
                             const struct tw_ftrace_field *field, struct tw_span array) {
    const uint32_t word_bytes = addresses->word_bytes;
    if (field->item_bytes >= word_bytes)
        return false;
    for (size_t at = 0; at + word_bytes <= array.size; at += word_bytes)
        if (tw_ftrace_is_kernel_address(addresses, tw_ftrace_load(array.data + at, word_bytes)))
            return true;
    return false;
}

static void append_item(const struct tw_ftrace_event_writer *writer,
                        const struct tw_ftrace_field *field, uint64_t value) {
    char digits[24];
    struct tw_span text = name_of(writer, field, value);
    if (!text.data) {
        if (field->is_signed)
            snprintf(digits, sizeof digits, "%" PRId64, (int64_t)value);
        else
            snprintf(digits, sizeof digits, "%" PRIu64, shown(writer, field, value));
        text = tw_span_of_text(digits);
    }
    tw_bytes_append(&writer->bundle->fields, text.data, text.size);
}

/* The format has no arrays, so the items become text, with spaces between them. */
static void put_generic_array(const struct tw_ftrace_event_writer *writer,
                              const struct tw_ftrace_field *field, struct tw_span array) {
    struct tw_bytes *out = &writer->bundle->fields;
    if (may_hide_address(writer->addresses, field, array)) {
        tw_wire_put_bytes(out, VALUE_TEXT, tw_span_of_text("(withheld)"));
        return;
    }
    const size_t text = tw_wire_begin(out, VALUE_TEXT);
    for (size_t at = 0; at + field->item_bytes <= array.size; at += field->item_bytes) {
        if (at > 0)
            tw_bytes_append(out, " ", 1);
        append_item(writer, field, tw_ftrace_item(field, array.data + at));
    }
    tw_wire_end(out, text);
}

static void put_generic_field(const struct tw_ftrace_event_writer *writer,
                              const struct tw_ftrace_field *field,
                              const struct tw_ftrace_record *record) {
    struct tw_bytes *out = &writer->bundle->fields;
    const size_t value = tw_wire_begin(out, GENERIC_FIELD);
    tw_wire_put_bytes(out, VALUE_NAME, field->name);
    if (field->storage == TW_FTRACE_SCALAR)
        put_generic_scalar(writer, field, tw_ftrace_integer(field, record));
    else if (field->content == TW_FTRACE_TEXT)
        tw_wire_put_bytes(out, VALUE_TEXT, tw_ftrace_text(field, record));
    else
        put_generic_array(writer, field, tw_ftrace_array(field, record));
    tw_wire_end(out, value);
}

void tw_ftrace_event_put(const struct tw_ftrace_event_writer *writer,
                         const struct tw_ftrace_plan *plan, const struct tw_ftrace_record *record) {
    struct tw_bytes *out = &writer->bundle->fields;
    const size_t event = tw_wire_begin(out, BUNDLE_EVENT);
    tw_wire_put_varint(out, EVENT_TIME, record->time_ns);
    tw_wire_put_varint(out, EVENT_TID, (uint32_t)tw_ftrace_integer(&plan->running_tid, record));
    if (plan->role == TW_FTRACE_WAKING) /* tells a waking by an interrupt from one by the thread */
        tw_wire_put_varint(out, EVENT_FLAGS, tw_ftrace_integer(&plan->flags, record));

    const size_t body = tw_wire_begin(out, plan->number ? plan->number : EVENT_GENERIC);
    if (plan->number) {
        for (size_t i = 0; i < plan->n_fields; i++)
            put_typed_field(writer, &plan->fields[i], record);
    } else {
        tw_wire_put_bytes(out, GENERIC_NAME, plan->name);
        for (size_t i = 0; i < plan->n_fields; i++)
            put_generic_field(writer, &plan->fields[i], record);
    }
    tw_wire_end(out, body);
    tw_wire_end(out, event);
}
