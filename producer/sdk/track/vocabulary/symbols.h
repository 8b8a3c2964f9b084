/* The process's own copy of each category and trace point that has run, with its encoded form.
 *
 * Symbols are found by their text and never removed, so a plugin that is loaded again gets the same
 * ones. The table is lock-free: any thread or signal handler may add to it. */
#pragma once

#include <stdatomic.h>

#include "common/wire/trace_fields.h"
#include "common/wire/varint.h"
#include "proto/span.h"

enum {
    TW_MAX_SYMBOLS = 65536,
    TW_TAIL_BYTES = 16,
    TW_TAIL_FIELDS_AT = 4, /* what comes before is TW_TAIL_HEAD */
};

/* What follows an event's timestamp, up to the fields of its TrackEvent. */
#define TW_TAIL_HEAD(event_size)                                                                   \
    TW_TAG(TW_PACKET_SEQUENCE_FLAGS, TW_WIRE_VARINT), TW_SEQUENCE_NEEDS_STATE,                     \
        TW_TAG(TW_PACKET_TRACK_EVENT, TW_WIRE_BYTES), (event_size)

struct tw_symbol {
    union {
        uint8_t tail[TW_TAIL_BYTES]; /* of a trace point: all of its packet after the timestamp */
        struct {                     /* of a category: notes, or NULL */
            const struct tw_symbol *_Atomic description;
            const struct tw_symbol *_Atomic tags;
        };
        struct { /* of a counter, whose tail is short */
            uint8_t counter_tail[TW_TAIL_BYTES - sizeof(uint64_t)];
            uint64_t counter_key;
        };
    };
    uint8_t tail_size;
    uint8_t type; /* a tw_event_type, or 0 for a category or a note */
    uint16_t id;  /* what it is interned as. 0 is no symbol's */

    /* Of a category: the instances that want it. Call sites read it as a plain uint32_t. */
    _Atomic uint32_t gate;

    struct tw_symbol *category; /* of a trace point */
    struct tw_symbol *next;     /* in its chain */
    struct tw_span text;
};

/* These return NULL once the table is full. Categories have some room kept for them. */
struct tw_symbol *tw_symbols_category(struct tw_span name);
struct tw_symbol *tw_symbols_point(struct tw_symbol *category, enum tw_event_type type,
                                   struct tw_span name);
const struct tw_symbol *tw_symbols_note(struct tw_symbol *category, struct tw_span text);

/* NULL if there is none. It adds nothing. */
const struct tw_symbol *tw_symbols_find_category(struct tw_span name);

static inline struct tw_span tw_symbol_text(const struct tw_symbol *symbol) {
    return symbol ? symbol->text : tw_span_of_text("");
}

/* The head of a list, by `next`, of every category. */
struct tw_symbol *tw_symbols_categories(void);
