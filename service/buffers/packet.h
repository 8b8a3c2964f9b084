/* The check that each packet passes on its way out, and the fields that the service then adds. */
#pragma once

#include "common/wire/reader.h"
#include "common/wire/trace_fields.h"
#include "service/buffers/buffer.h"

enum tw_packet_kind {
    TW_PACKET_INVALID,   /* malformed at its top level, or holding a field of the service's */
    TW_PACKET_DEPENDENT, /* means nothing without the earlier packet that reset its sequence */
    TW_PACKET_STANDALONE,
};

enum {
    TW_TRAILER_MAX_BYTES = 32
};

/* Trusted fields, encoded once per sequence. They go last in a packet, where they win. */
struct tw_trailer {
    uint8_t bytes[TW_TRAILER_MAX_BYTES];
    uint8_t size;
    /* A prefix that is enough for a dependent packet: for our writers, just the sequence id. */
    uint8_t dependent_size;
};

struct tw_trailer tw_trailer_for(const struct tw_identity *producer, uint32_t sequence_id);

enum tw_packet_kind tw_packet_check_slow(struct tw_span packet);

/* Nearly every packet is a timestamp, flags and a short track event, in some order. Those are
 * checked here by their one-byte tags; anything else takes the general path. */
static inline enum tw_packet_kind tw_packet_check(struct tw_span packet) {
    const uint8_t *at = packet.data, *const end = at + packet.size;
    uint64_t flags = 0, timestamp;
    while (TW_LIKELY(end - at >= 2)) {
        if (at[0] == TW_TAG(TW_PACKET_TIMESTAMP, TW_WIRE_VARINT)) {
            at = at[1] < 0x80 ? at + 2 : tw_varint_read(at + 1, end, &timestamp);
            if (!at)
                return TW_PACKET_INVALID;
        } else if (at[0] == TW_TAG(TW_PACKET_SEQUENCE_FLAGS, TW_WIRE_VARINT) && at[1] < 0x80) {
            flags = at[1];
            at += 2;
        } else if (at[0] == TW_TAG(TW_PACKET_TRACK_EVENT, TW_WIRE_BYTES) && at[1] < 0x80 &&
                   at[1] <= end - at - 2) {
            at += 2 + at[1];
        } else {
            break;
        }
    }
    if (TW_UNLIKELY(at != end))
        return tw_packet_check_slow(packet);
    return flags == TW_SEQUENCE_NEEDS_STATE ? TW_PACKET_DEPENDENT : TW_PACKET_STANDALONE;
}
