/* The layout of a trace buffer, in memory and as a file: a header, then a ring of records.
 *
 * A record is some consecutive fragments of one chunk, lengths included. It names that chunk in
 * full, so the index can be rebuilt from the records alone. A chunk that is seen again only gains a
 * record for its new fragments. No record wraps: the end of the ring is filled with padding, if a
 * record fits there. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#define TW_RING_MAGIC UINT64_C(0x00474e4952205754) /* "TW RING" */

enum {
    TW_RING_VERSION = 1,
    TW_RING_HEADER_BYTES = 4096,
    TW_RECORD_ALIGNMENT = 8,
    TW_IDENTITY_NAME_BYTES = 44,
    TW_MAX_SHARE_LOSSES = 32,
};

/* One process's part of the chunks that were overwritten or discarded. */
struct tw_share_loss {
    uint64_t chunks; /* 0 in an unused entry */
    uint64_t bytes;
    int32_t pid;
    char name[TW_IDENTITY_NAME_BYTES]; /* a damaged file's may have no terminator */
};

/* The process may die between any two stores. So `tail` moves before what it leaves behind is
 * overwritten, and `head` after what it takes in is whole. */
struct tw_ring_header {
    uint64_t magic;
    uint32_t version;
    uint32_t is_full;
    uint64_t capacity;
    _Atomic uint64_t tail, head;
    uint64_t bytes_written, bytes_overwritten, bytes_discarded;
    uint64_t chunks_written, chunks_overwritten, chunks_discarded;
    uint64_t abi_violations, trace_writer_packet_loss;
    /* Overwritten after being read but before that was safe: lost, if there is a crash now. */
    uint64_t chunks_at_risk, bytes_at_risk;
    struct tw_share_loss share_losses[TW_MAX_SHARE_LOSSES];
};

enum tw_record_flag {
    TW_RECORD_DEAD = 1 << 0,          /* read, superseded or padding */
    TW_RECORD_ENDS_CHUNK = 1 << 1,    /* the chunk has no more fragments */
    TW_RECORD_FROM_PREVIOUS = 1 << 2, /* the first unread fragment continues a packet */
    TW_RECORD_TO_NEXT = 1 << 3,
    TW_RECORD_NEEDS_PATCH = 1 << 4,
    TW_RECORD_PADDING = 1 << 5,
    TW_RECORD_HAS_LEDGER = 1 << 6,
    TW_RECORD_IS_REMOTE = 1 << 7, /* `token` is a machine id: such a producer never rejoins */
    /* Only in a buffer with shares: */
    TW_RECORD_MOVED = 1 << 8,    /* here from the tail, so it is older than its neighbours */
    TW_RECORD_GIVEN_UP = 1 << 9, /* moved away, or counted as overwritten while still intact */
};

struct tw_record {
    /* As stored. Only NEEDS_PATCH and GIVEN_UP change in this part, and the sum leaves them out. */
    uint64_t position;
    uint64_t token;
    uint32_t size; /* of the fragments, without header or alignment */
    uint32_t generation;
    uint32_t chunk_id;
    uint32_t sequence_id;
    uint32_t uid;
    int32_t pid;
    uint32_t stored_ms; /* CLOCK_BOOTTIME, wrapping */
    uint16_t writer_id;
    uint16_t chunk_offset; /* where the stored bytes began in the chunk's payload */
    uint16_t gap_after;    /* enum tw_gap: why the rest of the chunk is missing */
    uint16_t stored_first_fragment;
    uint16_t stored_n_fragments;
    uint16_t stored_flags;

    /* In a file. The second is 0, for none, while the data is being patched. */
    uint32_t header_sum, data_sum;

    /* What is unread. A restarted daemon works this out afresh, from what it knows to be safe. */
    uint16_t read_bytes;
    uint16_t first_fragment; /* its position in the chunk */
    uint16_t n_fragments;
    uint16_t flags;
    uint8_t data[];
};

_Static_assert(sizeof(struct tw_ring_header) == 120 + 64 * TW_MAX_SHARE_LOSSES, "ring header");
_Static_assert(sizeof(struct tw_record) == 72, "record header");

/* How far one sequence has safely been read. These are kept beside the buffer. */
struct tw_bookmark {
    uint64_t token;
    uint32_t sequence_id;
    uint32_t generation;
    uint32_t uid;
    int32_t pid;
    uint32_t chunk_id;
    uint32_t gap;
    uint16_t fragment;
    uint16_t writer_id;
    uint8_t has_cursor, has_ledger, is_closed;
    uint8_t is_remote; /* as TW_RECORD_IS_REMOTE */
};

_Static_assert(sizeof(struct tw_bookmark) == 40, "bookmark");

static inline size_t tw_record_extent(size_t size) {
    return (sizeof(struct tw_record) + size + TW_RECORD_ALIGNMENT - 1) &
           ~(size_t)(TW_RECORD_ALIGNMENT - 1);
}

uint32_t tw_record_header_sum(const struct tw_record *record);

uint32_t tw_record_data_sum(const struct tw_record *record);
