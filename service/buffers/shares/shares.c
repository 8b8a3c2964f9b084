#include "service/buffers/shares/shares.h"

#include <utlist.h>

#include "common/shm/layout.h"
#include "service/buffers/ring.h"

enum {
    REVIEWS_PER_LAP = 16,
    MIN_RECORDS_PER_LAP = 15, /* so that a new record, padding and more padding fit in a quarter */
};

/* For a copy, and the padding that may come before it. */
static size_t headroom_of(const struct tw_buffer *buffer) {
    return 2 * (buffer->max_extent + sizeof(struct tw_record));
}

/* What all shares together may cover. The quarter that is left bounds the cost of moving, to three
 * bytes for each that is stored. */
static size_t budget_of(const struct tw_buffer *buffer) {
    return buffer->capacity / 4 * 3 - headroom_of(buffer);
}

static size_t free_bytes(const struct tw_buffer *buffer) {
    return buffer->capacity - (size_t)(buffer->head - buffer->tail);
}

void tw_shares_init(struct tw_buffer *buffer, uint32_t percent) {
    buffer->shares.bytes = (size_t)((uint64_t)buffer->capacity * percent / 100);
    buffer->max_extent =
        TW_MIN(tw_record_extent(TW_SHM_MAX_PAGE_BYTES), buffer->capacity / MIN_RECORDS_PER_LAP);
}

void tw_shares_deinit(struct tw_shares *shares) {
    tw_holders_deinit(&shares->holders);
    *shares = (struct tw_shares){.bytes = shares->bytes};
}

void tw_shares_restore(struct tw_buffer *buffer) {
    for (struct tw_sequence *each = buffer->index.sequences; each; each = each->by_id.next)
        if (buffer->shares.bytes > 0 && each->n_pieces > 0)
            tw_holder_enrol(buffer, each);
}

/* ---- Who lost what ---- */

void tw_shares_count_loss(struct tw_buffer *buffer, int32_t pid,
                          const char name[TW_IDENTITY_NAME_BYTES], uint64_t chunks,
                          uint64_t bytes) {
    struct tw_share_loss *loss = buffer->header->share_losses, *end = loss + TW_MAX_SHARE_LOSSES;
    while (loss < end && loss->chunks > 0 && loss->pid != pid)
        loss++;
    if (loss == end || chunks == 0)
        return;
    if (name[0])
        memcpy(loss->name, name, sizeof loss->name);
    loss->pid = pid;
    loss->bytes += bytes;
    loss->chunks += chunks;
}

const struct tw_share_loss *tw_buffer_share_loss(const struct tw_buffer *buffer, size_t index) {
    const struct tw_share_loss *losses = buffer->header->share_losses;
    return index < TW_MAX_SHARE_LOSSES && losses[index].chunks > 0 ? &losses[index] : NULL;
}

/* ---- What a pass is owed ---- */

static void owe(struct tw_shares *shares, struct tw_sequence *sequence, uint32_t chunk_id) {
    if (!tw_sequence_is_owed(sequence))
        DL_APPEND2(shares->owed, sequence, prev_owed, next_owed);
    else if (tw_id_precedes(chunk_id, sequence->last_owed_id))
        return;
    sequence->last_owed_id = chunk_id;
}

static void settle_debt(struct tw_shares *shares, struct tw_sequence *sequence) {
    DL_DELETE2(shares->owed, sequence, prev_owed, next_owed);
    sequence->prev_owed = NULL;
}

const struct tw_record *tw_shares_next_owed(struct tw_buffer *buffer) {
    for (struct tw_sequence *sequence; (sequence = buffer->shares.owed);) {
        const struct tw_record *first = tw_ring_piece(buffer, sequence, 0);
        if (sequence->stalled_in_pass != buffer->pass_number &&
            !tw_id_precedes(sequence->last_owed_id, first->chunk_id))
            return first;
        settle_debt(&buffer->shares, sequence);
    }
    return NULL;
}

void tw_shares_note_removed(struct tw_buffer *buffer, struct tw_sequence *sequence,
                            const struct tw_record *record) {
    if (sequence->n_pieces == 0 && tw_sequence_is_owed(sequence))
        settle_debt(&buffer->shares, sequence);
    tw_holder_note_removed(buffer, sequence, record);
}

/* ---- Making room ---- */

/* NULL if the writer's chunk ids are in no order. */
static struct tw_index_piece *find_piece(const struct tw_sequence *sequence,
                                         const struct tw_record *record) {
    for (size_t rank = tw_sequence_rank(sequence, record->chunk_id); rank < sequence->n_pieces;
         rank++) {
        struct tw_index_piece *piece = tw_sequence_piece(sequence, rank);
        if (piece->position == record->position)
            return piece;
        if (piece->chunk_id != record->chunk_id)
            break;
    }
    return NULL;
}

/* A crash in the middle leaves the record twice, and recovery takes the first. */
static bool move_to_head(struct tw_buffer *buffer, struct tw_sequence *sequence,
                         struct tw_record *record) {
    struct tw_index_piece *piece = find_piece(sequence, record);
    struct tw_record *copy;
    if (!piece || tw_ring_room_needed(buffer, record->size) > free_bytes(buffer) ||
        !(copy = tw_ring_append(buffer, record->size)))
        return false;
    piece->position = copy->position;
    memcpy(copy, record, sizeof *record + record->size);
    copy->position = piece->position;
    copy->stored_flags |= TW_RECORD_MOVED;
    tw_ring_publish(buffer, copy);
    tw_holder_note_moved(buffer, sequence);
    if (tw_ring_awaits_pass(buffer, record->position))
        owe(&buffer->shares, sequence, record->chunk_id);
    record->stored_flags |= TW_RECORD_GIVEN_UP;
    record->flags |= TW_RECORD_DEAD;
    record->read_bytes = 0; /* the copy answers for them */
    return true;
}

static void overwrite_oldest_of(struct tw_buffer *buffer, const struct tw_holder *holder) {
    const struct tw_holder loser = *holder; /* which goes with its last chunk */
    struct tw_sequence *sequence = holder->heap[0];
    const size_t lost_bytes = tw_ring_overwrite_first_chunk(buffer, sequence);
    tw_index_collect(&buffer->index, sequence);
    if (!loser.has_lapsed)
        tw_shares_count_loss(buffer, loser.key.pid, loser.name, lost_bytes > 0, lost_bytes);
}

/* Leaves the record at the tail dead, unless it can be neither moved nor given up. */
static void vacate_tail(struct tw_buffer *buffer) {
    struct tw_record *record = tw_ring_record(buffer, buffer->tail);
    struct tw_sequence *sequence = tw_index_by_id(&buffer->index, record->sequence_id);
    while (!(record->flags & TW_RECORD_DEAD) && sequence->holder) {
        if (buffer->policy == TW_FILL_DISCARD ||
            tw_holder_is_within_share(&buffer->shares.holders, sequence->holder)) {
            move_to_head(buffer, sequence, record);
            return;
        }
        overwrite_oldest_of(buffer, sequence->holder);
    }
}

/* A discarding buffer moves records only to reach the room behind them, which a reader has freed.
 * On a full file system there is no telling how much room there is. */
static bool may_move(const struct tw_buffer *buffer) {
    return !buffer->was_cramped &&
           (buffer->policy == TW_FILL_RING || buffer->shares.holders.bytes <= budget_of(buffer));
}

void tw_shares_make_room(struct tw_buffer *buffer, size_t size) {
    struct tw_shares *shares = &buffer->shares;
    const uint64_t end = buffer->head + buffer->capacity;
    while (buffer->tail < TW_MIN(buffer->head, end) &&
           tw_ring_room_needed(buffer, size) + headroom_of(buffer) > free_bytes(buffer) &&
           may_move(buffer)) {
        if (buffer->tail >= shares->review_position) {
            tw_holders_review(&shares->holders, shares->bytes, budget_of(buffer));
            shares->review_position = buffer->tail + buffer->capacity / REVIEWS_PER_LAP;
        }
        vacate_tail(buffer);
        if (!tw_ring_reclaim_oldest(buffer))
            return;
    }
}

bool tw_buffer_is_within_share(const struct tw_buffer *buffer, const struct tw_identity *producer) {
    if (buffer->shares.bytes == 0)
        return false;
    const struct tw_holder *holder = tw_holder_find(buffer, producer);
    return !holder || holder->bytes <= buffer->shares.bytes;
}

bool tw_shares_admit(struct tw_buffer *buffer, struct tw_sequence *sequence) {
    sequence->is_shut_out |= buffer->policy == TW_FILL_DISCARD &&
                             buffer->shares.holders.bytes > buffer->capacity / 2 &&
                             !tw_buffer_is_within_share(buffer, &sequence->producer);
    return !sequence->is_shut_out;
}
