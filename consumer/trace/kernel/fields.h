/* The fields of a bundle of kernel events, and a way to read its many small messages. */
#pragma once

#include "common/wire/reader.h"

/* clang-format off */
enum {
    TW_BUNDLE_CPU = 1, TW_BUNDLE_EVENT = 2, TW_BUNDLE_LOST_EVENTS = 3, TW_BUNDLE_COMPACT = 4,
    TW_BUNDLE_CLOCK = 5, TW_BUNDLE_FTRACE_TIME = 6, TW_BUNDLE_BOOT_TIME = 7,
    TW_BUNDLE_LAST_READ = 9, TW_BUNDLE_PREVIOUS_END = 10,

    TW_FTRACE_EVENT_TIME = 1,

    TW_COMPACT_SWITCH_TIME = 1, TW_COMPACT_SWITCH_STATE = 2, TW_COMPACT_SWITCH_TID = 3,
    TW_COMPACT_COMM = 5, TW_COMPACT_SWITCH_COMM = 6, TW_COMPACT_WAKING_TIME = 7,
    TW_COMPACT_WAKING_TID = 8, TW_COMPACT_WAKING_COMM = 11,
};
/* clang-format on */

/* The last of each field of a message, up to the highest number that is looked up. */
struct tw_field_index {
    struct tw_wire_field at[TW_COMPACT_WAKING_COMM + 1];
};

/* False if the message is malformed. */
static inline bool tw_index_fields(struct tw_field_index *fields, struct tw_span message) {
    *fields = (struct tw_field_index){0};
    struct tw_wire_reader reader = tw_wire_reader_of(message);
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);)
        if (field.number < TW_COUNT(fields->at))
            fields->at[field.number] = field;
    return !reader.is_malformed;
}
