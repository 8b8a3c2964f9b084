/* Walks the fields of one encoded message without a schema, an allocation or a copy:
 *
 *     struct tw_wire_reader reader = tw_wire_reader_of(message);
 *     for (struct tw_wire_field field; tw_wire_next(&reader, &field);)
 *         ...
 *     if (reader.is_malformed)
 */
#pragma once

#include <endian.h>

#include "common/wire/varint.h"
#include "proto/span.h"

struct tw_wire_reader {
    const uint8_t *at;
    const uint8_t *end;
    bool is_malformed;
};

struct tw_wire_field {
    uint32_t number;
    enum tw_wire_type type;
    uint64_t value;       /* 0 for a bytes field */
    struct tw_span bytes; /* absent for any other */
};

static inline struct tw_wire_reader tw_wire_reader_of(struct tw_span message) {
    return (struct tw_wire_reader){message.data, message.data ? message.data + message.size : NULL,
                                   false};
}

/* Returns the end of the value, or NULL. */
static inline const uint8_t *tw_wire_read_value(const uint8_t *at, const uint8_t *end,
                                                struct tw_wire_field *field) {
    uint64_t size = field->type == TW_WIRE_FIXED64 ? 8 : 4;
    switch (field->type) {
    case TW_WIRE_VARINT:
        return tw_varint_read(at, end, &field->value);
    case TW_WIRE_BYTES:
        at = tw_varint_read(at, end, &size);
        if (!at || size > (uint64_t)(end - at))
            return NULL;
        field->bytes = tw_span_of(at, (size_t)size);
        return at + size;
    case TW_WIRE_FIXED64:
    case TW_WIRE_FIXED32:
        if (size > (uint64_t)(end - at))
            return NULL;
        memcpy(&field->value, at, (size_t)size);
        field->value = le64toh(field->value);
        return at + size;
    }
    return NULL;
}

/* False at the end of the message, and at the first field that is malformed. */
static inline bool tw_wire_next(struct tw_wire_reader *reader, struct tw_wire_field *field) {
    if (reader->at == reader->end)
        return false;
    uint64_t tag = 0;
    const uint8_t *at = tw_varint_read(reader->at, reader->end, &tag);
    *field = (struct tw_wire_field){.number = (uint32_t)(tag >> 3),
                                    .type = (enum tw_wire_type)(tag & 7)};
    const bool has_valid_tag = at && field->number != 0 && tag <= UINT32_MAX;
    at = has_valid_tag ? tw_wire_read_value(at, reader->end, field) : NULL;
    if (TW_UNLIKELY(!at)) {
        reader->is_malformed = true;
        return false;
    }
    reader->at = at;
    return true;
}

/* The last field with this number, which is the one that counts; all zeros if there is none. */
static inline struct tw_wire_field tw_wire_find(struct tw_span message, uint32_t number) {
    struct tw_wire_field found = {0};
    struct tw_wire_reader reader = tw_wire_reader_of(message);
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);)
        if (field.number == number)
            found = field;
    return found;
}

/* The size of the longest run of whole fields that begins `message` and is within `limit`. */
static inline size_t tw_wire_whole_fields(struct tw_span message, uint64_t limit) {
    if (message.size <= limit)
        return message.size;
    struct tw_wire_reader reader = tw_wire_reader_of(tw_span_of(message.data, (size_t)limit));
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);)
        continue;
    return (size_t)(reader.at - message.data);
}
