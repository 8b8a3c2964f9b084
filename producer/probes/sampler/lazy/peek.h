/* Looks at a blocked thread from outside, through /proc, without stopping or waking it. */
#pragma once

#include "common/base/bytes.h"
#include "producer/probes/stacks/scribe/scribe.h"

/* The storage that a sample's stack points into. All zeros is an empty one. */
struct tw_peek {
    uint64_t registers[64];
    struct tw_bytes bytes;
};

/* Fills in the state and CPU of the sample's thread, and its user stack if we may read that. The
 * kernel shows only two registers, so unwinding ends at a frame that needs another. False if the
 * thread is not blocked. */
bool tw_peek_at_thread(struct tw_peek *peek, bool wants_stack, struct tw_sample *sample);

static inline void tw_peek_deinit(struct tw_peek *peek) {
    tw_bytes_deinit(&peek->bytes);
}
