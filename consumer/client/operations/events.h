/* What the service says unasked: passed to the consumer's callbacks, and kept for
 * tw_consumer_next_event(). The consumer owns what is kept, as part of its session. */
#pragma once

#include "common/base/bytes.h"

struct tw_consumer;

struct tw_kept_events {
    struct tw_bytes fields; /* of ObservableEvents, one for each event, oldest first */
    size_t taken_size;      /* the front of `fields` that has been given out */
    bool has_gap;           /* events that came after these were dropped */
};

/* Asks the service for the events that the consumer needs, unless it has already. */
void tw_events_subscribe(struct tw_consumer *consumer);
