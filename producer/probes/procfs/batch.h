/* Samples on their way into one packet, with the times at which their collection began and ended.
 */
#pragma once

#include "common/wire/writer.h"
#include "producer/probes/host/probe.h"

struct tw_batch {
    const struct tw_probe *probe;
    uint32_t packet_field;
    uint32_t end_time_field; /* 0 if the message has none */
    uint64_t began_ns;
    struct tw_bytes fields;
};

/* Call before reading what is to be written. Returns where to write it. */
struct tw_bytes *tw_batch_begin(struct tw_batch *batch);

/* A list that can be split should be sent now. */
static inline bool tw_batch_is_full(const struct tw_batch *batch) {
    return batch->fields.size >= 32 * TW_KIB;
}

/* Writes the packet, if there is anything in it. False if it was lost, which has been counted. */
bool tw_batch_send(struct tw_batch *batch);
