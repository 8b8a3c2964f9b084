/* What losses have done to named tracks, so that their slices still nest afterwards. A slice there
 * may begin and end on different threads, so the record belongs to the instance and not to a
 * stream.
 *
 * Only a track with a loss to make good has an entry, and a crowded table forgets some. An entry is
 * one word, so any thread or signal handler may use it. The host orders the events of one track. */
#pragma once

#include "common/wire/trace_fields.h"
#include "producer/sdk/source/source.h"

struct tw_gap_state {
    /* A bit for each slice opened since the outermost dropped begin, set if its own was dropped.
     * The innermost is the lowest. */
    uint32_t dropped;
    uint32_t n_owed_ends;
    enum tw_drop_cause begin_cause;
    enum tw_drop_cause end_cause;

    unsigned slot;
    uint64_t track;
    _Atomic uint64_t *entry; /* NULL if it had none */
};

struct tw_gap_state tw_gaps_load(unsigned slot, uint64_t track);
void tw_gaps_store(const struct tw_gap_state *gap);

/* While no writer uses the instance in this slot. */
void tw_gaps_clear(unsigned slot);

/* Whether the innermost open slice's begin was dropped, so that its end must be too. */
static inline bool tw_gap_lacks_begin(const struct tw_gap_state *gap) {
    return gap->dropped & 1;
}

void tw_gap_note_written(struct tw_gap_state *gap, enum tw_event_type type);

/* True for an end that is now owed. */
bool tw_gap_note_dropped(struct tw_gap_state *gap, enum tw_event_type type,
                         enum tw_drop_cause cause);
