/* The inside of a buffer, shared by the files of this folder.
 *
 * Positions only grow; a position's place in memory is its remainder by the capacity. The records
 * from `tail` to `head` are intact, and every one that is not dead is a piece of its sequence. */
#pragma once

#include "common/base/clock.h"
#include "service/buffers/mapping.h"
#include "service/buffers/record.h"
#include "service/buffers/sequence.h"
#include "service/buffers/shares/shares.h"

/* Readable bytes past the last record, so that short packets can be looked at and copied in blocks.
 */
enum {
    TW_RING_SLACK_BYTES = 32
};

struct tw_buffer {
    struct tw_mapping *mapping;
    struct tw_ring_header *header;
    uint8_t *memory; /* the ring, after the header */
    size_t capacity;
    size_t max_extent; /* of a record */
    enum tw_fill_policy policy;
    uint64_t head, tail;
    uint64_t given_back; /* the memory before this position is the system's again */
    bool is_full;        /* a discarding buffer that has begun to discard */
    bool is_sealed, has_file, was_cramped;
    struct tw_index index;
    struct tw_shares shares;

    uint64_t pass_number, pass_position, pass_end;
    uint64_t visited;        /* the furthest that any pass has come */
    uint64_t safely_visited; /* the same, at the last confirmation */
    uint64_t read_through;   /* a pass has found every record before this position dead */

    perfetto_BufferStats stats;
    uint64_t invalid_packets;
};

/* The statistics that a ring's header keeps. */
#define TW_COPY_COUNTERS(to, from)                                                                 \
    ((to).bytes_written = (from).bytes_written, (to).bytes_overwritten = (from).bytes_overwritten, \
     (to).bytes_discarded = (from).bytes_discarded, (to).chunks_written = (from).chunks_written,   \
     (to).chunks_overwritten = (from).chunks_overwritten,                                          \
     (to).chunks_discarded = (from).chunks_discarded, (to).abi_violations = (from).abi_violations, \
     (to).trace_writer_packet_loss = (from).trace_writer_packet_loss)

static inline size_t tw_ring_bytes(size_t capacity) {
    return TW_RING_HEADER_BYTES + capacity + TW_RING_SLACK_BYTES;
}

static inline size_t tw_ring_room_in_lap(const struct tw_buffer *buffer, uint64_t position) {
    return buffer->capacity - (size_t)(position % buffer->capacity);
}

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

static inline uint32_t tw_ring_now_ms(void) {
    return (uint32_t)(tw_clock_ns(CLOCK_BOOTTIME) / TW_NS_PER_MS);
}

static inline bool tw_ring_awaits_pass(const struct tw_buffer *buffer, uint64_t position) {
    return position >= buffer->pass_position && position < buffer->pass_end;
}

/* An empty buffer over the memory or file, whose header is left alone. NULL if memory is short. */
struct tw_buffer *tw_ring_map(const struct tw_buffer_options *options);

/* Room for a record with `size` bytes of fragments. Its extent is at most the capacity. A ring
 * overwrites what it must, whoever's it is; a discarding buffer returns NULL instead. */
struct tw_record *tw_ring_append(struct tw_buffer *buffer, size_t size);

/* How far that would move the head. */
size_t tw_ring_room_needed(struct tw_buffer *buffer, size_t size);

/* Moves the tail past one record. False if that is unread, and the buffer a discarding one. */
bool tw_ring_reclaim_oldest(struct tw_buffer *buffer);

/* Returns how many unread bytes that loses. */
size_t tw_ring_overwrite_first_chunk(struct tw_buffer *buffer, struct tw_sequence *sequence);

/* The record just allocated is complete, so a crash may find it. */
void tw_ring_publish(struct tw_buffer *buffer, struct tw_record *record);

/* The same for one that is not wanted after all. */
void tw_ring_publish_dead(struct tw_buffer *buffer, struct tw_record *record, uint16_t flags);

/* Brings the header up to date. */
void tw_ring_publish_state(struct tw_buffer *buffer);

/* Finds the first fragment of a chunk that the sequence lacks. False if it is done with the chunk.
 */
bool tw_ring_find_missing(const struct tw_buffer *buffer, const struct tw_sequence *sequence,
                          uint32_t chunk_id, uint16_t *from);

/* Takes the fragments before this one as read. */
void tw_record_skip_to(struct tw_record *record, uint16_t fragment);

/* Where the record after the one at `position` begins. */
uint64_t tw_ring_following(const struct tw_buffer *buffer, uint64_t position);

/* Takes a piece out of its sequence and leaves its record dead. */
void tw_ring_kill(struct tw_buffer *buffer, struct tw_sequence *sequence, size_t rank);
