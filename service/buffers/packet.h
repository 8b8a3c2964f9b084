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

enum tw_packet_kind tw_packet_check(struct tw_span packet);

/* Whether it is one in which a probe gives a time on CLOCK_BOOTTIME without saying so. A reader may
 * take such a time for the host's, whatever machine it comes from. */
bool tw_packet_implies_boot_time(struct tw_span packet);

enum {
    TW_USUAL_PACKET_MAX_BYTES = 95,
    TW_USUAL_PACKET_PEEK_BYTES = 16
};

/* Nearly every packet is a time delta, the flag that it needs state, and a short track event. That
 * shape is recognised without a loop, and is a valid, dependent packet. TW_USUAL_PACKET_PEEK_BYTES
 * are readable at its start, whatever its size. */
static inline bool tw_packet_is_usual(struct tw_span packet) {
    uint64_t head;
    memcpy(&head, packet.data, sizeof head);
    /* The delta ends at the first byte after its tag that has no top bit. */
    const uint64_t ends = ~head & UINT64_C(0x8080808080808000);
    const size_t flags_at = (size_t)__builtin_ctzll(ends | UINT64_C(1) << 63) / 8 + 1;
    uint32_t middle;
    memcpy(&middle, packet.data + flags_at, sizeof middle);
    const size_t event_size = packet.size - flags_at - sizeof middle;
    const uint32_t usual = TW_TAG(TW_PACKET_SEQUENCE_FLAGS, TW_WIRE_VARINT) |
                           TW_SEQUENCE_NEEDS_STATE << 8 |
                           TW_TAG(TW_PACKET_TRACK_EVENT, TW_WIRE_BYTES) << 16;
    return (uint8_t)head == TW_TAG(TW_PACKET_TIMESTAMP, TW_WIRE_VARINT) && ends != 0 &&
           packet.size <= TW_USUAL_PACKET_MAX_BYTES && event_size <= packet.size &&
           middle == (usual | (uint32_t)event_size << 24);
}
