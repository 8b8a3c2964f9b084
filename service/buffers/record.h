/* The layout of a trace buffer's memory: records, back to back, each a header and some consecutive
 * fragments of one chunk, lengths included.
 *
 * A record names its chunk in full and holds its own read position, so the index can be rebuilt
 * from the records alone. A chunk that is seen again only gains a record for its new fragments.
 * No record wraps: the end of the ring is filled with a dead one, if a header fits there. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    TW_RECORD_VERSION = 1,
    TW_RECORD_ALIGNMENT = 8
};

enum tw_record_flag {
    TW_RECORD_DEAD = 1 << 0,          /* read, superseded or padding */
    TW_RECORD_ENDS_CHUNK = 1 << 1,    /* the chunk has no more fragments */
    TW_RECORD_FROM_PREVIOUS = 1 << 2, /* the first unread fragment continues a packet */
    TW_RECORD_TO_NEXT = 1 << 3,
    TW_RECORD_NEEDS_PATCH = 1 << 4,
    TW_RECORD_PADDING = 1 << 5,
    TW_RECORD_HAS_LEDGER = 1 << 6,
};

struct tw_record {
    uint32_t size; /* of the fragments as stored, without header or alignment */
    uint8_t version;
    uint8_t flags;
    uint16_t writer_id;
    uint64_t token;
    uint32_t generation;
    uint32_t chunk_id;
    uint32_t sequence_id;
    uint32_t uid;
    int32_t pid;
    uint16_t chunk_offset; /* where the stored bytes began in the chunk's payload */
    uint16_t gap_after;    /* enum tw_gap: why the rest of the chunk is missing */
    /* What is unread: */
    uint16_t read_bytes;
    uint16_t first_fragment; /* its position in the chunk */
    uint16_t n_fragments;
    uint16_t reserved;
    uint8_t data[];
};

_Static_assert(sizeof(struct tw_record) == 48, "record header");
_Static_assert(offsetof(struct tw_record, read_bytes) == 40, "the read position is one word");

static inline size_t tw_record_extent(size_t size) {
    return (sizeof(struct tw_record) + size + TW_RECORD_ALIGNMENT - 1) &
           ~(size_t)(TW_RECORD_ALIGNMENT - 1);
}
