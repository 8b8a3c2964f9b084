/* How another machine's clocks stand to ours. Timestamps are never rewritten: the trace holds a
 * round of readings, from which its reader works out each clock's offset. */
#pragma once

#include "common/base/bytes.h"
#include "proto/perfetto/service_packets.pb.h"

/* The relay reads its clocks and pings, we read ours and answer, and the same happens again. In
 * all four snapshots the same clocks stand in the same order, CLOCK_BOOTTIME first. */
struct tw_clock_round {
    perfetto_SyncedClocks ping, update;
};

/* Pairs the readings in a SyncClockRequest with ours, leaving out clocks that either side lacks.
 * False if CLOCK_BOOTTIME is one of those. */
bool tw_clocks_pair(perfetto_SyncedClocks *pair, struct tw_span request);

/* Whether a reader would get an offset from it. All zeros is not usable. */
bool tw_round_is_usable(const struct tw_clock_round *round);

/* Whether the later round is to be believed over the earlier: a slow exchange says little, but so
 * does an old one. */
bool tw_round_supersedes(const struct tw_clock_round *later, const struct tw_clock_round *earlier);

/* Gives the same offsets from the relay's second reading alone. A trace may hold that form after
 * either form, whereas a reader takes the first reading, repeated, for a clock that ran back. */
void tw_round_collapse(struct tw_clock_round *round);

/* As a RemoteClockSync. */
void tw_round_encode(const struct tw_clock_round *round, struct tw_bytes *out);

struct tw_clock_round tw_round_decode(struct tw_span encoded);
