/* What a trace says of how one machine's clock relates to the others'. */
#pragma once

#include "proto/span.h"

enum {
    TW_REFERENCE_NAME_BYTES = 128
};

/* The values are stored. 0 is the host of a trace that is no merge. */
enum tw_alignment_basis {
    TW_ALIGNED_NOT = 1,        /* the trace has no wall clock either */
    TW_ALIGNED_WALL_CLOCK = 2, /* as good as the machine's own, which is unknown */
    TW_ALIGNED_RELAY = 3,      /* measured, but only against the host that it was relayed to */
    TW_ALIGNED_MEASURED = 4,
};

struct tw_alignment {
    enum tw_alignment_basis basis;
    int64_t shift_ns; /* what was added to the machine's CLOCK_BOOTTIME */
    /* If it was measured: the most that its times are off, and from whose clock. */
    uint64_t error_ns;
    char reference[TW_REFERENCE_NAME_BYTES];
};

static inline bool tw_alignment_has_bound(const struct tw_alignment *alignment) {
    return alignment->basis >= TW_ALIGNED_RELAY;
}

void tw_alignment_set_reference(struct tw_alignment *alignment, struct tw_span name);

/* The outcome in a MachineAlignment. False, and no change, if it has none that we know. */
bool tw_alignment_decode(struct tw_alignment *alignment, struct tw_span encoded);

/* What takes a relayed machine's `clock` to its host's, by the rounds in a RemoteClockSync. False,
 * and no change, if there is no whole round. */
bool tw_alignment_of_relay(struct tw_alignment *alignment, struct tw_span sync, uint32_t clock);

/* The basis as a word for scripts, such as "wall_clock". These never change. */
const char *tw_alignment_key(const struct tw_alignment *alignment);

/* Lives until the end of the full expression, and is safe on a terminal. */
struct tw_alignment_text {
    char text[384];
};

/* Such as "within 84 us of the clock of n1, by round trips". */
struct tw_alignment_text tw_alignment_describe(const struct tw_alignment *alignment);
