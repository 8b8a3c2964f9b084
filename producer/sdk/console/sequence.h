/* What one thread's packets have defined since their state was last cleared: the clock, the
 * defaults, interned names and tracks. All zeros is an empty one. Only that thread touches it. */
#pragma once

#include "common/base/util.h"
#include "common/wire/reader.h"
#include "common/wire/trace_fields.h"

enum {
    /* Beside the tables of InternedData, whose entries also begin with their id. */
    TW_SEQUENCE_TRACKS = 1000
};

struct tw_sequence {
    uint64_t default_clock;
    uint64_t default_track;
    uint64_t delta_clock; /* the id of the incremental one, or 0 */
    uint64_t delta_clock_ns;

    /* Encoded entries, each under its table's number. A writer clears them at every chunk, so they
     * are few, and searching them costs less than printing does. */
    size_t definitions_size;
    uint8_t definitions[32 * TW_KIB];
};

/* Takes in what the packet defines, and returns its time. */
uint64_t tw_sequence_advance(struct tw_sequence *sequence, struct tw_span packet);

/* The latest entry with this id, or an absent span. It is lent until the next packet. */
struct tw_span tw_sequence_find(const struct tw_sequence *sequence, uint32_t table, uint64_t id);

/* A text of `message` that is either in `text_field`, or in `table` under its `id_field`. */
struct tw_span tw_sequence_text(const struct tw_sequence *sequence, struct tw_span message,
                                uint32_t text_field, uint32_t id_field, uint32_t table);
