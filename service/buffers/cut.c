/* Cutting sequences where their writers restarted their incremental state, so that what follows
 * the cut decodes by itself. */
#include "service/buffers/fragment.h"
#include "service/buffers/ring.h"

static bool restarts_state(struct tw_span packet) {
    return tw_wire_find(packet, TW_PACKET_SEQUENCE_FLAGS).value & TW_SEQUENCE_STATE_CLEARED;
}

/* Looks at the first `count` unread fragments. */
static bool find_last_restart_in(const struct tw_record *record, uint16_t count,
                                 struct tw_cursor *restart) {
    const uint8_t *at = record->data + record->read_bytes;
    bool was_found = false;
    struct tw_span fragment;
    for (uint16_t i = 0; i < count && tw_fragment_take(&at, record->data + record->size, &fragment);
         i++) {
        if ((i > 0 || !(record->flags & TW_RECORD_FROM_PREVIOUS)) && restarts_state(fragment)) {
            *restart = (struct tw_cursor){record->chunk_id, (uint16_t)(record->first_fragment + i)};
            was_found = true;
        }
    }
    return was_found;
}

static bool find_last_restart(const struct tw_buffer *buffer, const struct tw_sequence *sequence,
                              size_t n_pieces, struct tw_cursor *restart) {
    while (n_pieces > 0) {
        const struct tw_record *record = tw_ring_piece(buffer, sequence, --n_pieces);
        if (find_last_restart_in(record, record->n_fragments, restart))
            return true;
    }
    return false;
}

/* What has waited half a lap for another restart is better read than overwritten. */
static bool can_wait(const struct tw_buffer *buffer, const struct tw_sequence *sequence) {
    const size_t rank = tw_sequence_rank(sequence, sequence->cut.chunk_id);
    return buffer->head - tw_sequence_piece(sequence, rank)->position < buffer->capacity / 2;
}

void tw_buffer_cut_pass(struct tw_buffer *buffer, bool only_with_ledger) {
    for (struct tw_sequence *each = buffer->index.sequences; each; each = each->by_id.next)
        if (each->origin && (each->producer.has_ledger || !only_with_ledger) &&
            find_last_restart(buffer, each, each->n_pieces, &each->cut) && can_wait(buffer, each))
            each->cut_in_pass = buffer->pass_number;
}

static void skip_to(struct tw_buffer *buffer, struct tw_sequence *sequence,
                    struct tw_cursor cursor) {
    struct tw_record *record;
    while ((record = tw_ring_piece(buffer, sequence, 0))->chunk_id != cursor.chunk_id ||
           record->first_fragment + record->n_fragments <= cursor.fragment)
        tw_ring_kill(buffer, sequence, 0);
    tw_record_skip_to(record, cursor.fragment);
    sequence->cursor = cursor;
    sequence->has_cursor = true;
    sequence->gap = 0;
}

static void forget_in(struct tw_buffer *buffer, struct tw_sequence *sequence, uint32_t since_ms) {
    size_t n_old = 0;
    while (n_old < sequence->n_pieces &&
           tw_id_precedes(tw_ring_piece(buffer, sequence, n_old)->stored_ms, since_ms))
        n_old++;
    const bool is_all_old = n_old == sequence->n_pieces;
    struct tw_cursor restart;
    if (!(!is_all_old &&
          find_last_restart_in(tw_ring_piece(buffer, sequence, n_old), 1, &restart)) &&
        !find_last_restart(buffer, sequence, n_old, &restart))
        return;
    skip_to(buffer, sequence, restart);
    /* Perfetto's writers describe a whole process on one sequence, which the others need. */
    while (is_all_old && sequence->producer.has_ledger && sequence->n_pieces > 0)
        tw_ring_kill(buffer, sequence, 0);
}

/* Records that were moved say nothing of how far back the rest goes. */
static bool ring_reaches(const struct tw_buffer *buffer, uint32_t since_ms) {
    uint64_t position = buffer->tail;
    while (position < buffer->head &&
           tw_ring_record(buffer, position)->stored_flags & TW_RECORD_MOVED)
        position = tw_ring_following(buffer, position);
    return position < buffer->head &&
           tw_id_precedes(tw_ring_record(buffer, position)->stored_ms, since_ms);
}

bool tw_buffer_forget_before(struct tw_buffer *buffer, uint64_t boot_ns) {
    const uint32_t since_ms = (uint32_t)(boot_ns / TW_NS_PER_MS);
    const bool reaches_back =
        buffer->stats.chunks_overwritten == 0 || ring_reaches(buffer, since_ms);
    struct tw_sequence *sequence, *following;
    HASH_ITER(by_id, buffer->index.sequences, sequence, following) {
        forget_in(buffer, sequence, since_ms);
        tw_index_collect(&buffer->index, sequence);
    }
    return reaches_back;
}
