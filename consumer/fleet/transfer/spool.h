/* A stored trace, cut into pieces of one size. A thread of its own takes the next piece from the
 * daemon while the last is compressed and sent. */
#pragma once

#include <tracewire-consumer.h>

#include "common/base/bytes.h"

struct tw_spool;

/* Borrows the consumer until the spool has ended or is freed. NULL for want of memory or threads.
 */
struct tw_spool *tw_spool_new(struct tw_consumer *consumer, int64_t session_id, int64_t trace_id,
                              size_t piece_bytes);

void tw_spool_free(struct tw_spool *spool);

/* Lends the next piece until the next call. Only the last is short, and it may be empty; the
 * consumer's last result then tells whether the trace was whole. */
struct tw_span tw_spool_next(struct tw_spool *spool);
