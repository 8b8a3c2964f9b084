#include "common/config/schema.h"

const struct tw_schema_field *tw_schema_field_named(const struct tw_schema_message *message,
                                                    struct tw_span name) {
    for (size_t i = 0; i < message->n_fields; i++)
        if (tw_span_is(name, message->fields[i].name))
            return &message->fields[i];
    return NULL;
}

const struct tw_schema_field *tw_schema_field_numbered(const struct tw_schema_message *message,
                                                       uint32_t number) {
    for (size_t i = 0; i < message->n_fields; i++)
        if (message->fields[i].number == number)
            return &message->fields[i];
    return NULL;
}

const char *tw_schema_constant_name(const struct tw_schema_enum *enumeration, int64_t number) {
    for (size_t i = 0; i < enumeration->n_constants; i++)
        if (enumeration->constants[i].number == number)
            return enumeration->constants[i].name;
    return NULL;
}

const struct tw_schema_field *tw_schema_block_with(const struct tw_schema_message *message,
                                                   struct tw_span name) {
    const struct tw_schema_field *found = NULL;
    for (size_t i = 0; i < message->n_fields && !found; i++) {
        const struct tw_schema_field *block = &message->fields[i];
        if (block->type == TW_SCHEMA_MESSAGE)
            found = tw_schema_field_named(block->message, name)
                        ? block
                        : tw_schema_block_with(block->message, name);
    }
    return found;
}

static enum tw_wire_type wire_type_of(const struct tw_schema_field *field) {
    switch (field->type) {
    case TW_SCHEMA_DOUBLE:
        return TW_WIRE_FIXED64;
    case TW_SCHEMA_STRING:
    case TW_SCHEMA_BYTES:
    case TW_SCHEMA_MESSAGE:
    case TW_SCHEMA_UNDECLARED:
        return TW_WIRE_BYTES;
    default:
        return TW_WIRE_VARINT;
    }
}

bool tw_schema_is_packed(const struct tw_schema_field *field, const struct tw_wire_field *encoded) {
    return field->is_repeated && wire_type_of(field) == TW_WIRE_VARINT &&
           encoded->type == TW_WIRE_BYTES;
}

static bool holds_only_varints(struct tw_span bytes) {
    const uint8_t *at = bytes.data, *end = bytes.data + bytes.size;
    for (uint64_t value; at && at < end;)
        at = tw_varint_read(at, end, &value);
    return at == end;
}

static bool accepts_field(const struct tw_schema_field *field,
                          const struct tw_wire_field *encoded) {
    if (tw_schema_is_packed(field, encoded))
        return holds_only_varints(encoded->bytes);
    if (encoded->type != wire_type_of(field))
        return false;
    return field->type != TW_SCHEMA_MESSAGE || tw_schema_accepts(field->message, encoded->bytes);
}

bool tw_schema_accepts(const struct tw_schema_message *message, struct tw_span encoded) {
    struct tw_wire_reader reader = tw_wire_reader_of(encoded);
    for (struct tw_wire_field each; tw_wire_next(&reader, &each);) {
        const struct tw_schema_field *field = tw_schema_field_numbered(message, each.number);
        if (field && !accepts_field(field, &each))
            return false;
    }
    return !reader.is_malformed;
}
