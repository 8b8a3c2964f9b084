/* Cuts a trace into the replies of a stream, each within the frame limit. Both take whole trace
 * records, and append frames that say that more will follow. */
#pragma once

#include "common/base/bytes.h"

/* For ReadBuffers: bare packets, in slices. */
void tw_frame_packets(struct tw_bytes *out, uint64_t request_id, struct tw_span records);

/* For ReadTrace: the bytes as they are. */
void tw_frame_records(struct tw_bytes *out, uint64_t request_id, struct tw_span records);
