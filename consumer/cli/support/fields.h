/* Loops over one repeated string or message field of an encoded message:
 *
 *     TW_FOR_EACH_FIELD(source, config, perfetto_TraceConfig_data_sources_tag)
 *         use(source);
 */
#pragma once

#include "common/wire/reader.h"

/* Moves the next such field from the front of `rest` to `value`. */
static inline bool tw_take_field(struct tw_span *rest, uint32_t number, struct tw_span *value) {
    struct tw_wire_reader reader = tw_wire_reader_of(*rest);
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);) {
        if (field.number == number && field.type == TW_WIRE_BYTES) {
            *value = field.bytes;
            *rest = tw_span_of(reader.at, (size_t)(reader.end - reader.at));
            return true;
        }
    }
    return false;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): `name` is declared */
#define TW_FOR_EACH_FIELD(name, message, number)                                                   \
    for (struct tw_span name, after_##name = (message);                                            \
         tw_take_field(&after_##name, number, &name);)
/* NOLINTEND(bugprone-macro-parentheses) */
