/* A buffer's life cycle, and what it tells of itself. */
#include <errno.h>
#include <fcntl.h>

#include "service/buffers/ring.h"

struct tw_buffer *tw_ring_map(const struct tw_buffer_options *options) {
    struct tw_buffer *buffer = malloc(sizeof *buffer);
    const size_t size = tw_ring_bytes(options->capacity);
    struct tw_mapping *mapping =
        options->fd < 0
            ? tw_mapping_new(size)
            : tw_mapping_of_file(fcntl(options->fd, F_DUPFD_CLOEXEC, 0), size, options->worker);
    if (!buffer || !mapping) {
        free(buffer);
        tw_mapping_free(mapping);
        return NULL;
    }
    *buffer = (struct tw_buffer){.mapping = mapping,
                                 .header = (void *)tw_mapping_base(mapping),
                                 .memory = tw_mapping_base(mapping) + TW_RING_HEADER_BYTES,
                                 .capacity = options->capacity,
                                 .max_extent = options->capacity,
                                 .policy = options->policy,
                                 .has_file = options->fd >= 0,
                                 .index.next_sequence_id = options->next_sequence_id,
                                 .stats.buffer_size = options->capacity};
    if (options->share_percent > 0)
        tw_shares_init(buffer, options->share_percent);
    return buffer;
}

int tw_buffer_new(struct tw_buffer **out, const struct tw_buffer_options *options) {
    if (options->fd >= 0 && (fallocate(options->fd, 0, 0, TW_RING_HEADER_BYTES) < 0 ||
                             ftruncate(options->fd, (off_t)tw_ring_bytes(options->capacity)) < 0))
        return -errno;
    struct tw_buffer *buffer = tw_ring_map(options);
    if (!buffer)
        return -ENOMEM;
    buffer->header->magic = TW_RING_MAGIC;
    buffer->header->version = TW_RING_VERSION;
    buffer->header->capacity = options->capacity;
    *out = buffer;
    return 0;
}

int tw_buffer_clone(struct tw_buffer **out, const struct tw_buffer *original) {
    struct tw_buffer *buffer = NULL;
    int rc = tw_buffer_new(&buffer, &(struct tw_buffer_options){.capacity = original->capacity,
                                                                .policy = original->policy,
                                                                .fd = -1});
    if (!buffer)
        return rc;
    rc = tw_index_copy(&buffer->index, &original->index);
    if (rc < 0) {
        tw_buffer_free(buffer);
        return rc;
    }
    for (uint64_t position = original->tail; position < original->head;
         position = tw_ring_following(original, position)) {
        const struct tw_record *record = tw_ring_record(original, position);
        const bool is_dead = record->flags & TW_RECORD_DEAD;
        struct tw_record *copy = tw_ring_record(buffer, position);
        memcpy(copy, record, sizeof *record + (is_dead ? 0 : record->size));
        copy->stored_flags |= is_dead ? TW_RECORD_DEAD : 0;
    }
    buffer->head = original->head;
    buffer->tail = original->tail;
    buffer->stats = original->stats;
    memcpy(buffer->header->share_losses, original->header->share_losses,
           sizeof buffer->header->share_losses);
    buffer->invalid_packets = original->invalid_packets;
    buffer->is_sealed = true;
    *out = buffer;
    return 0;
}

void tw_buffer_free(struct tw_buffer *buffer) {
    if (!buffer)
        return;
    tw_shares_deinit(&buffer->shares);
    tw_index_deinit(&buffer->index);
    tw_mapping_free(buffer->mapping);
    free(buffer);
}

void tw_buffer_close_producer(struct tw_buffer *buffer, uint64_t producer_id) {
    tw_index_close_producer(&buffer->index, producer_id);
}

void tw_buffer_reunite(struct tw_buffer *buffer, const struct tw_identity *producer) {
    tw_index_reunite(&buffer->index, producer);
}

void tw_buffer_close_departed(struct tw_buffer *buffer, bool (*has_departed)(int32_t pid)) {
    tw_index_close_departed(&buffer->index, has_departed);
}

bool tw_buffer_was_cramped(const struct tw_buffer *buffer) {
    return buffer->was_cramped;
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
