/* The inside of a buffer, shared by the files of this folder.
 *
 * Positions only grow; a position's place in memory is its remainder by the capacity. The records
 * from `tail` to `head` are intact, and every one that is not dead is a piece of its sequence. */
#pragma once

#include "service/buffers/record.h"
#include "service/buffers/sequence.h"

/* Readable bytes past the last record, so that short packets can be looked at and copied in blocks.
 */
enum {
    TW_RING_SLACK_BYTES = 32
};

struct tw_buffer {
    uint8_t *memory;
    size_t capacity;
    enum tw_fill_policy policy;
    uint64_t head, tail;
    uint64_t given_back; /* the memory before this position is the system's again */
    bool is_full;        /* a discarding buffer that has begun to discard */
    bool is_sealed;
    struct tw_index index;

    uint64_t pass_number, pass_position, pass_end;
    uint64_t visited; /* the furthest that any pass has come */

    perfetto_BufferStats stats;
    uint64_t invalid_packets;
};

static inline struct tw_record *tw_ring_record(const struct tw_buffer *buffer, uint64_t position) {
    return (struct tw_record *)(void *)(buffer->memory + position % buffer->capacity);
}

static inline struct tw_record *tw_ring_piece(const struct tw_buffer *buffer,
                                              const struct tw_sequence *sequence, size_t rank) {
    return tw_ring_record(buffer, tw_sequence_piece(sequence, rank)->position);
}

static inline struct tw_cursor tw_record_cursor(const struct tw_record *record) {
    return (struct tw_cursor){record->chunk_id, record->first_fragment};
}

static inline bool tw_cursor_equal(struct tw_cursor a, struct tw_cursor b) {
    return a.chunk_id == b.chunk_id && a.fragment == b.fragment;
}

/* Room for a record with `size` bytes of fragments, at `*position`. Its extent is at most the
 * capacity. A ring overwrites what it must; a discarding buffer returns NULL instead. */
struct tw_record *tw_ring_allocate(struct tw_buffer *buffer, size_t size, uint64_t *position);

/* Where the record after the one at `position` begins. */
uint64_t tw_ring_following(const struct tw_buffer *buffer, uint64_t position);

/* Takes a piece out of its sequence and leaves its record dead. */
void tw_ring_kill(struct tw_buffer *buffer, struct tw_sequence *sequence, size_t rank);

/* Moves the tail past dead records. */
void tw_ring_reclaim(struct tw_buffer *buffer);
