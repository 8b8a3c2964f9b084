/* Joins traces into one, an input at a time. Each machine of each input becomes a machine of the
 * result, with sequences and tracks of its own; flow ids are kept. Times are moved to the reference
 * clock, so they count from 1970 and do not depend on the order of the inputs. Memory grows with
 * machines, and with one input's sequences, tracks and names, but not with events. Inputs are
 * untrusted. One thread uses a merge. */
#pragma once

#include <stdio.h>

#include "consumer/merge/alignment.h"
#include "consumer/trace/packets/records.h"

struct tw_merge_input {
    /* Read from where it stands, twice: a pipe is first copied to a temporary file. */
    int fd;
    const char *label; /* for messages, and the name of a machine that has no other */
    /* These two override what the trace says of its host. NULL and 0 leave it to the trace. */
    const char *machine_name;
    const struct tw_clock_measurement *measurements;
    size_t n_measurements;
    bool omits_markers; /* its flows get none, which spares decoding its events */
};

struct tw_merged_machine {
    uint32_t id; /* its index, plus 1 */
    char *name;  /* any bytes but NUL, and no other machine's */
    struct tw_alignment alignment;
    uint64_t n_packets;
    uint64_t n_flow_markers;
};

struct tw_merge;

#define TW_AUTO_MERGE TW_AUTO(tw_merge_drop)

/* `out` stays the caller's, to flush and close. NULL when memory is short. */
struct tw_merge *tw_merge_new(FILE *out);

void tw_merge_drop(struct tw_merge **slot);

/* Appends one trace, after which the output is a whole trace. What can be read of a damaged input
 * is taken, and the zeroed `flaws` says what was not. With -EBADMSG the input is no trace, nothing
 * was written, and the merge can go on; after any other error the output is spoilt. */
int tw_merge_add(struct tw_merge *merge, const struct tw_merge_input *input,
                 struct tw_trace_flaws *flaws, struct tw_error *error);

/* Call it once, after the last input. It appends the markers by which viewers draw the flows that
 * cross machines. */
int tw_merge_finish(struct tw_merge *merge, struct tw_error *error);

/* The machines so far, in order. They last until the next tw_merge_add(). */
const struct tw_merged_machine *tw_merge_borrow_machines(const struct tw_merge *merge,
                                                         size_t *count);
