/* A buffer's memory: appending records, overwriting them, and giving back what has been read. */
#include "service/buffers/ring.h"

#include "service/buffers/fragment.h"

enum {
    KEPT_BYTES = 32 << 20
};

/* The end of a lap that is too short for a header belongs to the record before it. */
static uint64_t skip_sliver(const struct tw_buffer *buffer, uint64_t position) {
    const size_t room = tw_ring_room_in_lap(buffer, position);
    return room < sizeof(struct tw_record) ? position + room : position;
}

uint64_t tw_ring_following(const struct tw_buffer *buffer, uint64_t position) {
    return skip_sliver(buffer, position + tw_record_extent(tw_ring_record(buffer, position)->size));
}

void tw_ring_kill(struct tw_buffer *buffer, struct tw_sequence *sequence, size_t rank) {
    struct tw_record *record = tw_ring_piece(buffer, sequence, rank);
    record->flags |= TW_RECORD_DEAD;
    tw_sequence_remove(sequence, rank);
    if (sequence->holder)
        tw_shares_note_removed(buffer, sequence, record);
}

bool tw_ring_find_missing(const struct tw_buffer *buffer, const struct tw_sequence *sequence,
                          uint32_t chunk_id, uint16_t *from) {
    if (sequence->has_cursor && tw_id_precedes(chunk_id, sequence->cursor.chunk_id))
        return false;
    *from = tw_sequence_first_unread(sequence, chunk_id);
    const size_t after = tw_sequence_rank(sequence, chunk_id + 1);
    if (after == 0 || tw_sequence_piece(sequence, after - 1)->chunk_id != chunk_id)
        return true;
    const struct tw_record *last = tw_ring_piece(buffer, sequence, after - 1);
    *from = (uint16_t)(last->first_fragment + last->n_fragments);
    return !(last->flags & TW_RECORD_ENDS_CHUNK);
}

void tw_record_skip_to(struct tw_record *record, uint16_t fragment) {
    const uint8_t *at = record->data + record->read_bytes;
    for (struct tw_span skipped; record->first_fragment < fragment; record->first_fragment++) {
        tw_fragment_take(&at, record->data + record->size, &skipped);
        record->read_bytes = (uint16_t)(at - record->data);
        record->n_fragments--;
        record->flags &= (uint16_t)~TW_RECORD_FROM_PREVIOUS;
    }
}

/* Only this process's death need see the order, so it is the compiler that must keep it. */
static void store_in_order(_Atomic uint64_t *place, uint64_t value) {
    atomic_signal_fence(memory_order_seq_cst);
    atomic_store_explicit(place, value, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);
}

void tw_ring_publish_state(struct tw_buffer *buffer) {
    buffer->header->is_full = buffer->is_full;
    TW_COPY_COUNTERS(*buffer->header, buffer->stats);
    store_in_order(&buffer->header->tail, buffer->tail);
    store_in_order(&buffer->header->head, buffer->head);
}

void tw_ring_publish(struct tw_buffer *buffer, struct tw_record *record) {
    if (buffer->has_file)
        record->header_sum = tw_record_header_sum(record);
    tw_ring_publish_state(buffer);
}

void tw_ring_publish_dead(struct tw_buffer *buffer, struct tw_record *record, uint16_t flags) {
    record->stored_flags = record->flags = TW_RECORD_DEAD | flags;
    tw_ring_publish(buffer, record);
}

/* A chunk that is still open in shared memory will be seen again, so the cursor stays where its
 * unread part began: that is how a nearly idle thread's events outlast any number of wraps. */
size_t tw_ring_overwrite_first_chunk(struct tw_buffer *buffer, struct tw_sequence *sequence) {
    const struct tw_cursor start = tw_record_cursor(tw_ring_piece(buffer, sequence, 0));
    bool has_gap = sequence->has_cursor && !tw_cursor_equal(sequence->cursor, start);
    bool is_ended = false;
    size_t lost_bytes = 0;
    while (sequence->n_pieces && tw_sequence_piece(sequence, 0)->chunk_id == start.chunk_id) {
        struct tw_record *record = tw_ring_piece(buffer, sequence, 0);
        if (sequence->holder) /* it may be far from the tail, where recovery would find it */
            record->stored_flags |= TW_RECORD_GIVEN_UP;
        is_ended = record->flags & TW_RECORD_ENDS_CHUNK;
        has_gap |= record->gap_after != 0;
        lost_bytes += record->size - record->read_bytes;
        tw_ring_kill(buffer, sequence, 0);
    }
    buffer->stats.chunks_overwritten += lost_bytes > 0;
    buffer->stats.bytes_overwritten += lost_bytes;
    if (has_gap || (is_ended && lost_bytes > 0))
        sequence->gap |= TW_GAP_OVERWRITTEN;
    sequence->cursor = is_ended ? (struct tw_cursor){start.chunk_id + 1, 0} : start;
    sequence->has_cursor = true;
    return lost_bytes;
}

static void drop_oldest(struct tw_buffer *buffer) {
    const struct tw_record *record = tw_ring_record(buffer, buffer->tail);
    if (record->flags & TW_RECORD_PADDING)
        buffer->stats.padding_bytes_cleared += tw_record_extent(record->size);
    if (!(record->flags & TW_RECORD_DEAD)) {
        /* Earlier chunks that arrived later go with it, or they would wait at the gap. */
        struct tw_sequence *sequence = tw_index_by_id(&buffer->index, record->sequence_id);
        while (!(record->flags & TW_RECORD_DEAD))
            tw_ring_overwrite_first_chunk(buffer, sequence);
        tw_index_collect(&buffer->index, sequence);
    }
    buffer->tail = tw_ring_following(buffer, buffer->tail);
}

/* A backlog's memory goes back to the system once it is read, but for the start of the ring and
 * what lies just ahead of the writer, which are about to be used again. */
static void give_back_memory(struct tw_buffer *buffer) {
    const uint64_t reserved =
        buffer->head + (uint64_t)TW_MAPPING_MAX_STEPS_AHEAD * TW_MAPPING_STEP_BYTES;
    const uint64_t lapped = reserved > buffer->capacity ? reserved - buffer->capacity : 0;
    uint64_t position = TW_MAX(buffer->given_back, lapped);
    while (position + TW_MAPPING_STEP_BYTES <= buffer->tail) {
        const size_t offset = TW_RING_HEADER_BYTES + (size_t)(position % buffer->capacity);
        const size_t size = TW_MIN(TW_MAPPING_STEP_BYTES - offset % TW_MAPPING_STEP_BYTES,
                                   tw_ring_room_in_lap(buffer, position));
        if (offset >= KEPT_BYTES && size == TW_MAPPING_STEP_BYTES)
            tw_mapping_give_back(buffer->mapping, offset / TW_MAPPING_STEP_BYTES);
        position += size;
    }
    buffer->given_back = position;
}

void tw_buffer_confirm(struct tw_buffer *buffer) {
    buffer->safely_visited = buffer->visited;
    buffer->header->chunks_at_risk = buffer->header->bytes_at_risk = 0;
    if (buffer->read_through / buffer->capacity > buffer->tail / buffer->capacity)
        buffer->stats.padding_bytes_cleared = buffer->stats.padding_bytes_written;
    buffer->tail = TW_MAX(buffer->tail, buffer->read_through);
    while (buffer->tail < buffer->head &&
           tw_ring_record(buffer, buffer->tail)->flags & TW_RECORD_DEAD)
        drop_oldest(buffer);
    tw_ring_publish_state(buffer);
    give_back_memory(buffer);
    /* Starting over when empty keeps a buffer that is read promptly to a few warm pages. Doing so
     * for every few bytes of a large one would use up the positions. */
    if (buffer->tail == buffer->head && buffer->head % buffer->capacity > buffer->capacity / 4096) {
        buffer->given_back = buffer->tail = buffer->head +=
            tw_ring_room_in_lap(buffer, buffer->head);
        tw_ring_publish_state(buffer);
    }
}

bool tw_ring_reclaim_oldest(struct tw_buffer *buffer) {
    const struct tw_record *oldest = tw_ring_record(buffer, buffer->tail);
    const bool is_unread = !(oldest->flags & TW_RECORD_DEAD);
    if (is_unread && buffer->policy == TW_FILL_DISCARD)
        return false;
    if (!is_unread && oldest->read_bytes > 0 && buffer->tail >= buffer->safely_visited) {
        buffer->header->chunks_at_risk++;
        buffer->header->bytes_at_risk += oldest->read_bytes;
    }
    drop_oldest(buffer);
    return true;
}

static struct tw_record *append(struct tw_buffer *buffer, size_t size) {
    while (!buffer->is_full &&
           buffer->head + tw_record_extent(size) - buffer->tail > buffer->capacity)
        buffer->is_full = !tw_ring_reclaim_oldest(buffer);
    if (buffer->is_full)
        return NULL;
    tw_ring_publish_state(buffer);
    struct tw_record *record = tw_ring_record(buffer, buffer->head);
    *record = (struct tw_record){
        .position = buffer->head, .size = (uint32_t)size, .stored_ms = tw_ring_now_ms()};
    buffer->head = tw_ring_following(buffer, buffer->head);
    buffer->stats.write_wrap_count += buffer->head % buffer->capacity == 0;
    return record;
}

/* With the header of the record after it, so that padding can always follow. */
static bool has_space_for(struct tw_buffer *buffer, size_t size) {
    const bool has_space = tw_mapping_reserve(
        buffer->mapping, TW_RING_HEADER_BYTES + (size_t)(buffer->head % buffer->capacity),
        tw_record_extent(size) + sizeof(struct tw_record));
    buffer->was_cramped |= !has_space;
    return has_space;
}

/* Where the file system has no more to give, the lap ends early. */
static size_t padding_before(struct tw_buffer *buffer, size_t size) {
    const size_t room = tw_ring_room_in_lap(buffer, buffer->head);
    const bool ends_lap =
        room < buffer->capacity && (tw_record_extent(size) > room || !has_space_for(buffer, size));
    return ends_lap ? room : 0;
}

size_t tw_ring_room_needed(struct tw_buffer *buffer, size_t size) {
    return padding_before(buffer, size) + tw_record_extent(size);
}

struct tw_record *tw_ring_append(struct tw_buffer *buffer, size_t size) {
    const size_t room = padding_before(buffer, size);
    if (room > 0) {
        struct tw_record *padding = append(buffer, room - sizeof *padding);
        if (!padding)
            return NULL;
        buffer->stats.padding_bytes_written += room;
        tw_ring_publish_dead(buffer, padding, TW_RECORD_PADDING);
    }
    return has_space_for(buffer, size) ? append(buffer, size) : NULL;
}

void tw_buffer_clear(struct tw_buffer *buffer) {
    const perfetto_BufferStats stats = buffer->stats;
    while (buffer->tail < buffer->head)
        drop_oldest(buffer);
    buffer->stats = stats;
    buffer->is_full = false;
    for (struct tw_sequence *each = buffer->index.sequences; each; each = each->by_id.next)
        each->is_shut_out = false;
    tw_buffer_confirm(buffer);
}
