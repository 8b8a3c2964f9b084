/* Taking chunks and patches into a buffer. */
#include "common/base/checksum.h"
#include "common/shm/layout.h"
#include "service/buffers/fragment.h"
#include "service/buffers/ring.h"

/* These bound the cost of filing a chunk that arrives after later ones, and of a stray patch. */
enum {
    MAX_PIECES_OVERTAKEN = 16384,
    MAX_GENERATIONS_PATCHED = 16,
};

/* The fragments of a chunk that the buffer does not have. */
struct fresh_part {
    uint16_t first_fragment, n_fragments;
    size_t offset, size;
    uint16_t gap_after;
};

/* This walk only chooses which bytes to copy. The producer may change them meanwhile, so the
 * reader trusts nothing that is found here. */
static struct fresh_part measure(const struct tw_chunk *chunk, uint16_t from, uint16_t to) {
    const uint8_t *const payload = chunk->payload.data, *const end = payload + chunk->payload.size;
    const uint8_t *at = payload;
    struct tw_span fragment;
    uint16_t rank = 0;
    while (rank < from && tw_fragment_take(&at, end, &fragment))
        rank++;
    const uint8_t *const start = at;
    while (rank < to && tw_fragment_take(&at, end, &fragment))
        rank++;

    struct fresh_part part = {.first_fragment = from,
                              .n_fragments = rank > from ? (uint16_t)(rank - from) : 0,
                              .offset = (size_t)(start - payload),
                              .size = (size_t)(at - start)};
    if (rank < to)
        part.gap_after =
            tw_fragment_is_abandoned(at, end) ? TW_GAP_ABANDONED : TW_GAP_CORRUPT_CHUNK;
    return part;
}

static uint8_t flags_of(const struct tw_chunk *chunk, const struct fresh_part *part) {
    unsigned flags = chunk->is_complete || part->gap_after ? TW_RECORD_ENDS_CHUNK : 0;
    if (part->n_fragments == 0)
        return (uint8_t)flags;
    if (part->first_fragment == 0 && chunk->packet_word & TW_CHUNK_FROM_PREVIOUS)
        flags |= TW_RECORD_FROM_PREVIOUS;
    if (chunk->is_complete && !part->gap_after) {
        flags |= chunk->packet_word & TW_CHUNK_TO_NEXT ? TW_RECORD_TO_NEXT : 0;
        flags |= chunk->packet_word & TW_CHUNK_NEEDS_PATCH ? TW_RECORD_NEEDS_PATCH : 0;
    }
    return (uint8_t)flags;
}

/* Returns whether this is news. */
static bool count_discarded(struct tw_buffer *buffer, struct tw_sequence *sequence,
                            uint32_t chunk_id, size_t size) {
    if (size == 0 ||
        (sequence->has_discarded && !tw_id_precedes(sequence->last_discarded_id, chunk_id)))
        return false;
    sequence->has_discarded = true;
    sequence->last_discarded_id = chunk_id;
    buffer->stats.chunks_discarded++;
    buffer->stats.bytes_discarded += size;
    return true;
}

/* NULL if the chunk is lost, which is then counted. */
static struct tw_record *allocate(struct tw_buffer *buffer, struct tw_sequence *sequence,
                                  const struct tw_identity *producer, uint32_t chunk_id,
                                  size_t size) {
    const bool has_shares = buffer->shares.bytes > 0;
    const bool is_admitted = !has_shares || tw_shares_admit(buffer, sequence);
    if (has_shares && is_admitted)
        tw_shares_make_room(buffer, size);
    struct tw_record *record = is_admitted ? tw_ring_append(buffer, size) : NULL;
    if (record)
        return record;
    if (count_discarded(buffer, sequence, chunk_id, size) && !is_admitted)
        tw_shares_count_loss(buffer, producer->pid, producer->name, 1, size);
    tw_ring_publish_state(buffer);
    return NULL;
}

/* A chunk's first record holds the state that the others depend on. If a ring that wraps would soon
 * overwrite it, the chunk is better stored afresh than extended; but not from under a pass, which
 * would miss it at the head. */
static bool is_due_for_renewal(const struct tw_buffer *buffer, const struct tw_sequence *sequence,
                               size_t rank) {
    const struct tw_index_piece *first = tw_sequence_piece(sequence, rank);
    const bool awaits_pass =
        tw_ring_awaits_pass(buffer, first->position) || tw_sequence_is_owed(sequence);
    return buffer->stats.chunks_overwritten > 0 && !awaits_pass && !buffer->is_sealed &&
           buffer->head - first->position > buffer->capacity / 2;
}

/* Finds the first fragment of the chunk to store. False if the buffer is done with the chunk. */
static bool find_start(struct tw_buffer *buffer, struct tw_sequence *sequence,
                       const struct tw_chunk *chunk, uint16_t n_final, uint16_t *from) {
    if (!tw_ring_find_missing(buffer, sequence, chunk->id, from))
        return false;
    const size_t first = tw_sequence_rank(sequence, chunk->id);
    size_t after = tw_sequence_rank(sequence, chunk->id + 1);
    if (n_final < *from || after < first || sequence->n_pieces - after > MAX_PIECES_OVERTAKEN) {
        buffer->stats.abi_violations++;
        return false;
    }
    if (after > first && n_final > *from && is_due_for_renewal(buffer, sequence, first)) {
        while (after > first)
            tw_ring_kill(buffer, sequence, --after);
        *from = tw_sequence_first_unread(sequence, chunk->id);
    }
    return n_final > *from || chunk->is_complete;
}

static void count_stored(struct tw_buffer *buffer, const struct tw_sequence *sequence,
                         const struct tw_record *record) {
    perfetto_BufferStats *stats = &buffer->stats;
    stats->bytes_written += record->size;
    stats->chunks_written += record->first_fragment == 0;
    stats->chunks_rewritten += record->first_fragment != 0;
    stats->chunks_committed_out_of_order +=
        tw_sequence_piece(sequence, sequence->n_pieces - 1)->chunk_id != record->chunk_id;
    /* A ledger has counted the packet already. */
    stats->trace_writer_packet_loss +=
        record->gap_after == TW_GAP_ABANDONED && !(record->flags & TW_RECORD_HAS_LEDGER);
    stats->abi_violations += record->gap_after == TW_GAP_CORRUPT_CHUNK;
}

/* Making room may have overwritten the very chunk that the new record extends, or a later one. */
static bool still_fits(const struct tw_buffer *buffer, const struct tw_sequence *sequence,
                       struct tw_cursor start) {
    if (sequence->has_cursor && tw_id_precedes(start.chunk_id, sequence->cursor.chunk_id))
        return false;
    if (start.fragment == 0 || tw_cursor_equal(sequence->cursor, start))
        return true;
    const size_t rank = tw_sequence_rank(sequence, start.chunk_id);
    return rank < sequence->n_pieces &&
           tw_ring_piece(buffer, sequence, rank)->chunk_id == start.chunk_id;
}

struct tw_stored tw_buffer_store(struct tw_buffer *buffer, const struct tw_identity *producer,
                                 const struct tw_chunk *chunk) {
    const uint16_t count = chunk->packet_word & TW_CHUNK_COUNT_MASK;
    if (!chunk->is_complete && count < 2)
        return (struct tw_stored){0};
    const uint16_t n_final = chunk->is_complete ? count : (uint16_t)(count - 1);
    struct tw_sequence *sequence = tw_index_open(&buffer->index, producer, chunk);
    if (!sequence || !tw_sequence_reserve(sequence)) {
        buffer->stats.chunks_discarded++;
        return (struct tw_stored){0};
    }

    for (uint16_t from; find_start(buffer, sequence, chunk, n_final, &from);) {
        struct fresh_part part = measure(chunk, from, n_final);
        if (tw_record_extent(part.size) > buffer->max_extent) {
            /* An empty record stands in, so that the sequence does not wait for this chunk. */
            count_discarded(buffer, sequence, chunk->id, part.size);
            part = (struct fresh_part){.first_fragment = from, .gap_after = TW_GAP_MISSING_CHUNK};
        }
        struct tw_record *record = allocate(buffer, sequence, producer, chunk->id, part.size);
        if (!record)
            break;
        if (!still_fits(buffer, sequence, (struct tw_cursor){chunk->id, from})) {
            tw_ring_publish_dead(buffer, record, 0);
            continue;
        }
        record->stored_flags = record->flags = flags_of(chunk, &part) |
                                               (producer->has_ledger ? TW_RECORD_HAS_LEDGER : 0) |
                                               (producer->machine_id ? TW_RECORD_IS_REMOTE : 0);
        record->token = tw_stored_token(producer);
        record->uid = producer->uid;
        record->pid = producer->pid;
        record->sequence_id = sequence->id;
        record->writer_id = chunk->writer_id;
        record->generation = chunk->generation;
        record->chunk_id = chunk->id;
        record->chunk_offset = (uint16_t)part.offset;
        record->stored_first_fragment = record->first_fragment = part.first_fragment;
        record->stored_n_fragments = record->n_fragments = part.n_fragments;
        record->gap_after = part.gap_after;
        const struct tw_span fresh = tw_span_of(chunk->payload.data + part.offset, part.size);
        if (buffer->has_file)
            record->data_sum = tw_checksum_copy(record->data, fresh);
        else
            memcpy(record->data, fresh.data, fresh.size);
        tw_sequence_insert(sequence, (struct tw_index_piece){record->position, chunk->id});
        if (buffer->shares.bytes > 0)
            tw_holder_note_stored(buffer, sequence, producer, record);
        count_stored(buffer, sequence, record);
        tw_ring_publish(buffer, record);
        return (struct tw_stored){sequence->id, record->size};
    }
    return (struct tw_stored){0};
}

/* A patch names no generation, so the newest that holds the chunk is taken. Only the last fragment
 * is ever patched, and that is in the chunk's last record. */
static struct tw_record *find_patch_target(const struct tw_buffer *buffer, uint64_t producer_id,
                                           const perfetto_ChunkToPatch *request) {
    const struct tw_sequence *sequence =
        tw_index_by_writer(&buffer->index, producer_id, (uint16_t)request->writer_id);
    for (int i = 0; sequence && i < MAX_GENERATIONS_PATCHED; i++, sequence = sequence->older) {
        const size_t after = tw_sequence_rank(sequence, request->chunk_id + 1);
        if (after > 0 && tw_sequence_piece(sequence, after - 1)->chunk_id == request->chunk_id)
            return tw_ring_piece(buffer, sequence, after - 1);
    }
    return NULL;
}

void tw_buffer_patch(struct tw_buffer *buffer, uint64_t producer_id,
                     const perfetto_ChunkToPatch *request) {
    struct tw_record *record = find_patch_target(buffer, producer_id, request);
    if (!record) {
        buffer->stats.patches_failed++;
        return;
    }
    record->data_sum = 0;
    atomic_signal_fence(memory_order_seq_cst); /* a crash must not find the old sum over new data */
    for (size_t i = 0; i < request->patches_count; i++) {
        const perfetto_Patch *patch = &request->patches[i];
        const uint64_t offset = (uint64_t)patch->offset - record->chunk_offset;
        if (patch->offset < record->chunk_offset || offset + TW_PATCH_BYTES > record->size) {
            buffer->stats.patches_failed++;
            return;
        }
        memcpy(record->data + offset, patch->data.data, TW_PATCH_BYTES);
        buffer->stats.patches_succeeded++;
    }
    if (request->has_more_patches)
        return;
    record->data_sum = buffer->has_file ? tw_record_data_sum(record) : 0;
    record->flags &= (uint16_t)~TW_RECORD_NEEDS_PATCH;
    record->stored_flags &= (uint16_t)~TW_RECORD_NEEDS_PATCH;
}
