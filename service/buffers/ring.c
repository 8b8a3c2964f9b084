/* A buffer's memory: making room, overwriting, and its life cycle. */
#include "service/buffers/ring.h"

#include <errno.h>
#include <sys/mman.h>

enum {
    KEPT_BYTES = 32 << 20,
    RELEASE_STEP_BYTES = 2 << 20
};

static size_t room_in_lap(const struct tw_buffer *buffer, uint64_t position) {
    return buffer->capacity - (size_t)(position % buffer->capacity);
}

/* The end of a lap that is too short for a header belongs to the record before it. */
static uint64_t skip_sliver(const struct tw_buffer *buffer, uint64_t position) {
    const size_t room = room_in_lap(buffer, position);
    return room < sizeof(struct tw_record) ? position + room : position;
}

uint64_t tw_ring_following(const struct tw_buffer *buffer, uint64_t position) {
    return skip_sliver(buffer, position + tw_record_extent(tw_ring_record(buffer, position)->size));
}

void tw_ring_kill(struct tw_buffer *buffer, struct tw_sequence *sequence, size_t rank) {
    tw_ring_piece(buffer, sequence, rank)->flags |= TW_RECORD_DEAD;
    tw_sequence_remove(sequence, rank);
}

/* Gives up the first chunk of a sequence. One that is still open in shared memory will be seen
 * again, so the cursor stays where its unread part began: that is how a nearly idle thread's
 * events outlast any number of wraps. */
static void overwrite_first_chunk(struct tw_buffer *buffer, struct tw_sequence *sequence) {
    const struct tw_cursor start = tw_record_cursor(tw_ring_piece(buffer, sequence, 0));
    bool has_gap = sequence->has_cursor && !tw_cursor_equal(sequence->cursor, start);
    bool is_ended = false;
    size_t lost_bytes = 0;
    while (sequence->n_pieces && tw_sequence_piece(sequence, 0)->chunk_id == start.chunk_id) {
        const struct tw_record *record = tw_ring_piece(buffer, sequence, 0);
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
}

static void drop_oldest(struct tw_buffer *buffer) {
    const struct tw_record *record = tw_ring_record(buffer, buffer->tail);
    if (record->flags & TW_RECORD_PADDING)
        buffer->stats.padding_bytes_cleared += tw_record_extent(record->size);
    if (!(record->flags & TW_RECORD_DEAD)) {
        /* Earlier chunks that arrived later go with it, or they would wait at the gap. */
        struct tw_sequence *sequence = tw_index_by_id(&buffer->index, record->sequence_id);
        while (!(record->flags & TW_RECORD_DEAD))
            overwrite_first_chunk(buffer, sequence);
        tw_index_collect(&buffer->index, sequence);
    }
    buffer->tail = tw_ring_following(buffer, buffer->tail);
}

/* A backlog's memory goes back to the system once it is read, but for the start of the ring, which
 * is about to be used again. */
static void give_back_memory(struct tw_buffer *buffer) {
    const uint64_t lapped = buffer->head > buffer->capacity ? buffer->head - buffer->capacity : 0;
    uint64_t position = TW_MAX(buffer->given_back, lapped);
    while (position + RELEASE_STEP_BYTES <= buffer->tail) {
        const size_t offset = (size_t)(position % buffer->capacity);
        const size_t size =
            TW_MIN(RELEASE_STEP_BYTES - offset % RELEASE_STEP_BYTES, room_in_lap(buffer, position));
        if (offset >= KEPT_BYTES && size == RELEASE_STEP_BYTES)
            madvise(buffer->memory + offset, size, MADV_DONTNEED);
        position += size;
    }
    buffer->given_back = position;
}

void tw_ring_reclaim(struct tw_buffer *buffer) {
    while (buffer->tail < buffer->head &&
           tw_ring_record(buffer, buffer->tail)->flags & TW_RECORD_DEAD)
        drop_oldest(buffer);
    give_back_memory(buffer);
    /* Starting over when empty keeps a buffer that is read promptly to a few warm pages. */
    if (buffer->tail == buffer->head && buffer->head % buffer->capacity != 0)
        buffer->given_back = buffer->tail = buffer->head += room_in_lap(buffer, buffer->head);
}

static bool make_room(struct tw_buffer *buffer, size_t extent) {
    while (buffer->head + extent - buffer->tail > buffer->capacity) {
        const bool is_unread = !(tw_ring_record(buffer, buffer->tail)->flags & TW_RECORD_DEAD);
        if (is_unread && buffer->policy == TW_FILL_DISCARD) {
            buffer->is_full = true;
            return false;
        }
        drop_oldest(buffer);
    }
    return true;
}

static struct tw_record *append(struct tw_buffer *buffer, size_t size) {
    if (buffer->is_full || !make_room(buffer, tw_record_extent(size)))
        return NULL;
    struct tw_record *record = tw_ring_record(buffer, buffer->head);
    *record = (struct tw_record){.size = (uint32_t)size, .version = TW_RECORD_VERSION};
    buffer->head = tw_ring_following(buffer, buffer->head);
    buffer->stats.write_wrap_count += buffer->head % buffer->capacity == 0;
    return record;
}

struct tw_record *tw_ring_allocate(struct tw_buffer *buffer, size_t size, uint64_t *position) {
    const size_t room = room_in_lap(buffer, buffer->head);
    if (tw_record_extent(size) > room) {
        struct tw_record *padding = append(buffer, room - sizeof *padding);
        if (!padding)
            return NULL;
        padding->flags = TW_RECORD_DEAD | TW_RECORD_PADDING;
        buffer->stats.padding_bytes_written += room;
    }
    *position = buffer->head;
    return append(buffer, size);
}

void tw_buffer_clear(struct tw_buffer *buffer) {
    const perfetto_BufferStats stats = buffer->stats;
    while (buffer->tail < buffer->head)
        drop_oldest(buffer);
    buffer->stats = stats;
    buffer->is_full = false;
    tw_ring_reclaim(buffer);
}

int tw_buffer_new(struct tw_buffer **out, size_t capacity, enum tw_fill_policy policy,
                  uint32_t *next_sequence_id) {
    struct tw_buffer *buffer = malloc(sizeof *buffer);
    if (!buffer)
        return -ENOMEM;
    void *memory = mmap(NULL, capacity + TW_RING_SLACK_BYTES, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) {
        free(buffer);
        return -ENOMEM;
    }
    *buffer = (struct tw_buffer){.memory = memory,
                                 .capacity = capacity,
                                 .policy = policy,
                                 .index.next_sequence_id = next_sequence_id,
                                 .stats.buffer_size = capacity};
    *out = buffer;
    return 0;
}

int tw_buffer_clone(struct tw_buffer **out, const struct tw_buffer *original) {
    struct tw_buffer *buffer;
    int rc = tw_buffer_new(&buffer, original->capacity, original->policy, NULL);
    if (rc < 0)
        return rc;
    rc = tw_index_copy(&buffer->index, &original->index);
    if (rc < 0) {
        tw_buffer_free(buffer);
        return rc;
    }
    for (uint64_t position = original->tail; position < original->head;) {
        const size_t size = TW_MIN(room_in_lap(original, position), original->head - position);
        memcpy(tw_ring_record(buffer, position), tw_ring_record(original, position), size);
        position += size;
    }
    buffer->head = original->head;
    buffer->tail = original->tail;
    buffer->stats = original->stats;
    buffer->invalid_packets = original->invalid_packets;
    buffer->is_sealed = true;
    *out = buffer;
    return 0;
}

void tw_buffer_free(struct tw_buffer *buffer) {
    if (!buffer)
        return;
    tw_index_deinit(&buffer->index);
    munmap(buffer->memory, buffer->capacity + TW_RING_SLACK_BYTES);
    free(buffer);
}

void tw_buffer_close_producer(struct tw_buffer *buffer, uint64_t producer_id) {
    tw_index_close_producer(&buffer->index, producer_id);
}

void tw_buffer_seal(struct tw_buffer *buffer) {
    buffer->is_sealed = true;
}

size_t tw_buffer_backlog(const struct tw_buffer *buffer) {
    return (size_t)(buffer->head - TW_MAX(buffer->visited, buffer->tail));
}

size_t tw_buffer_capacity(const struct tw_buffer *buffer) {
    return buffer->capacity;
}

uint64_t tw_buffer_bytes_written(const struct tw_buffer *buffer) {
    return buffer->stats.bytes_written;
}

uint64_t tw_buffer_invalid_packets(const struct tw_buffer *buffer) {
    return buffer->invalid_packets;
}

perfetto_BufferStats tw_buffer_stats(const struct tw_buffer *buffer) {
    perfetto_BufferStats stats = buffer->stats;
    stats.has_buffer_size = stats.has_bytes_written = stats.has_bytes_overwritten =
        stats.has_bytes_read = stats.has_bytes_discarded = stats.has_padding_bytes_written =
            stats.has_padding_bytes_cleared = true;
    stats.has_chunks_written = stats.has_chunks_overwritten = stats.has_chunks_rewritten =
        stats.has_chunks_committed_out_of_order = stats.has_chunks_read =
            stats.has_chunks_discarded = true;
    stats.has_write_wrap_count = stats.has_patches_succeeded = stats.has_patches_failed =
        stats.has_readaheads_succeeded = stats.has_readaheads_failed = stats.has_abi_violations =
            stats.has_trace_writer_packet_loss = true;
    return stats;
}
