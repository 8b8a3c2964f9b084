/* Arrows between machines. Perfetto links the events of a flow only within one machine, so each
 * step of a flow that crosses machines gets a marker on a track that belongs to none, and the
 * arrows join those. The steps wait in a temporary database, which spills to disk. */
#pragma once

#include "common/base/error.h"
#include "consumer/trace/packets/sequence.h"

/* All zeros has none. */
struct tw_flows {
    struct sqlite3 *steps;
    struct sqlite3_stmt *insert;
    struct sqlite3_stmt *crossing;
};

/* Whether a TrackEvent is a step of any flow. */
bool tw_flows_in_event(struct tw_span event);

/* An event as the merged trace has it. Returns 0, or -EIO if the database fails. */
int tw_flows_note(struct tw_flows *flows, const struct tw_trace_event *event);

/* Appends the record of the next marker. Returns its machine, 0 after the last, or -EIO. */
int64_t tw_flows_put_marker(struct tw_flows *flows, uint32_t sequence, struct tw_bytes *out);

/* The track for one machine's markers, and the group that it is in. */
void tw_flows_put_track(uint32_t machine, const char *name, uint32_t sequence,
                        struct tw_bytes *out);

/* Words the -EIO of the calls above. */
int tw_flows_explain(const struct tw_flows *flows, struct tw_error *error);

void tw_flows_deinit(struct tw_flows *flows);
