#include "service/buffers/shares/holders.h"

#include "service/buffers/ring.h"

/* ---- A holder's sequences, oldest first ---- */

static bool is_older(const struct tw_buffer *buffer, const struct tw_sequence *left,
                     const struct tw_sequence *right) {
    const struct tw_record *a = tw_ring_piece(buffer, left, 0),
                           *b = tw_ring_piece(buffer, right, 0);
    return a->stored_ms == b->stored_ms ? a->position < b->position
                                        : tw_id_precedes(a->stored_ms, b->stored_ms);
}

static void place(struct tw_sequence *sequence, size_t rank) {
    sequence->holder->heap[rank] = sequence;
    sequence->heap_rank = rank;
}

/* Files the sequence anew, starting from a slot that is free for it. */
static void sift(const struct tw_buffer *buffer, struct tw_sequence *sequence, size_t rank) {
    struct tw_sequence **heap = sequence->holder->heap;
    const size_t count = sequence->holder->n_sequences;
    for (; rank > 0 && is_older(buffer, sequence, heap[(rank - 1) / 2]); rank = (rank - 1) / 2)
        place(heap[(rank - 1) / 2], rank);
    for (size_t child; (child = 2 * rank + 1) < count; rank = child) {
        child += child + 1 < count && is_older(buffer, heap[child + 1], heap[child]);
        if (!is_older(buffer, heap[child], sequence))
            break;
        place(heap[child], rank);
    }
    place(sequence, rank);
}

static bool reserve_slot(struct tw_holder *holder) {
    if (holder->n_sequences < holder->capacity)
        return true;
    const size_t capacity = 2 * holder->capacity + 2;
    struct tw_sequence **heap = reallocarray(holder->heap, capacity, sizeof(struct tw_sequence *));
    if (!heap)
        return false;
    holder->heap = heap;
    holder->capacity = capacity;
    return true;
}

/* ---- Keeping the accounts ---- */

static void set_key(struct tw_holder_key *key, const struct tw_identity *producer) {
    memset(key, 0, sizeof *key);
    key->token = producer->pid > 0 ? producer->machine_id : tw_stored_token(producer);
    key->uid = producer->uid;
    key->pid = producer->pid;
}

struct tw_holder *tw_holder_find(const struct tw_buffer *buffer,
                                 const struct tw_identity *producer) {
    struct tw_holder_key key;
    set_key(&key, producer);
    struct tw_holder *holder;
    HASH_FIND(hh, buffer->shares.holders.table, &key, sizeof key, holder);
    return holder;
}

static void free_holder(struct tw_holder *holder) {
    free(holder->heap);
    free(holder);
}

static struct tw_holder *add_holder(struct tw_holders *holders,
                                    const struct tw_identity *producer) {
    struct tw_holder *holder = calloc(1, sizeof *holder);
    if (!holder)
        return NULL;
    set_key(&holder->key, producer);
    if (reserve_slot(holder))
        HASH_ADD(hh, holders->table, key, sizeof holder->key, holder);
    if (holder->hh.tbl)
        return holder;
    free_holder(holder);
    return NULL;
}

static void charge(struct tw_holders *holders, struct tw_holder *holder,
                   const struct tw_record *record) {
    if (holder->bytes == 0 || tw_id_precedes(holder->last_stored_ms, record->stored_ms))
        holder->last_stored_ms = record->stored_ms;
    holder->bytes += tw_record_extent(record->size);
    holders->bytes += tw_record_extent(record->size);
}

void tw_holder_enrol(struct tw_buffer *buffer, struct tw_sequence *sequence) {
    struct tw_holders *holders = &buffer->shares.holders;
    struct tw_holder *holder = tw_holder_find(buffer, &sequence->producer);
    if (holder ? !reserve_slot(holder) : !(holder = add_holder(holders, &sequence->producer)))
        return;
    sequence->holder = holder;
    sift(buffer, sequence, holder->n_sequences++);
    for (size_t rank = 0; rank < sequence->n_pieces; rank++)
        charge(holders, holder, tw_ring_piece(buffer, sequence, rank));
}

void tw_holder_note_stored(struct tw_buffer *buffer, struct tw_sequence *sequence,
                           const struct tw_identity *producer, const struct tw_record *record) {
    if (sequence->holder) {
        charge(&buffer->shares.holders, sequence->holder, record);
        sift(buffer, sequence, sequence->heap_rank);
    } else {
        tw_holder_enrol(buffer, sequence);
    }
    if (!sequence->holder)
        return;
    sequence->holder->has_lapsed = false;
    memcpy(sequence->holder->name, producer->name, sizeof producer->name);
}

void tw_holder_note_removed(struct tw_buffer *buffer, struct tw_sequence *sequence,
                            const struct tw_record *record) {
    struct tw_holders *holders = &buffer->shares.holders;
    struct tw_holder *holder = sequence->holder;
    holder->bytes -= tw_record_extent(record->size);
    holders->bytes -= tw_record_extent(record->size);
    if (sequence->n_pieces > 0) {
        sift(buffer, sequence, sequence->heap_rank);
        return;
    }
    sequence->holder = NULL;
    struct tw_sequence *last = holder->heap[--holder->n_sequences];
    if (last != sequence)
        sift(buffer, last, sequence->heap_rank);
    if (holder->n_sequences == 0) {
        HASH_DELETE(hh, holders->table, holder);
        free_holder(holder);
    }
}

void tw_holder_note_moved(const struct tw_buffer *buffer, struct tw_sequence *sequence) {
    sift(buffer, sequence, sequence->heap_rank);
}

void tw_holders_deinit(struct tw_holders *holders) {
    struct tw_holder *holder = holders->table;
    HASH_CLEAR(hh, holders->table);
    while (holder) {
        struct tw_holder *following = holder->hh.next;
        free_holder(holder);
        holder = following;
    }
    holders->bytes = 0;
}

/* ---- When there are more shares than room ---- */

static size_t claims_at(const struct tw_holders *holders, size_t level) {
    size_t total = 0;
    for (const struct tw_holder *each = holders->table; each; each = each->hh.next)
        total += each->has_lapsed ? 0 : TW_MIN(each->bytes, level);
    return total;
}

static bool has_gone(const struct tw_holder *holder) {
    for (size_t i = 0; i < holder->n_sequences; i++)
        if (holder->heap[i]->origin)
            return false;
    return true;
}

static int by_burden(const struct tw_holder *a, const struct tw_holder *b) {
    return (a->burden < b->burden) - (a->burden > b->burden);
}

/* Or a ring that is never stopped would fill with the last words of processes long gone. They keep
 * one share between them, and those that have held the most for the longest are first to lapse. */
static void lapse_departed(struct tw_holders *holders, size_t excess) {
    const uint32_t now_ms = tw_ring_now_ms();
    size_t claims = 0;
    for (struct tw_holder *each = holders->table; each; each = each->hh.next) {
        const size_t claim = has_gone(each) ? TW_MIN(each->bytes, holders->level) : 0;
        each->burden = claim * ((uint64_t)(now_ms - each->last_stored_ms) + 1);
        claims += claim;
    }
    const size_t kept = TW_MAX(claims - TW_MIN(claims, excess), holders->level);
    HASH_SORT(holders->table, by_burden);
    for (struct tw_holder *each = holders->table; each && claims > kept; each = each->hh.next) {
        each->has_lapsed = true;
        claims -= TW_MIN(each->bytes, holders->level);
    }
}

/* The highest level that fits takes only from those that hold the most. */
static void lower_level(struct tw_holders *holders, size_t budget) {
    size_t fits = 0;
    while (holders->level - fits > 1) {
        const size_t middle = fits + (holders->level - fits) / 2;
        *(claims_at(holders, middle) <= budget ? &fits : &holders->level) = middle;
    }
    holders->level = fits;
}

void tw_holders_review(struct tw_holders *holders, size_t share, size_t budget) {
    holders->level = share;
    for (struct tw_holder *each = holders->table; each; each = each->hh.next)
        each->has_lapsed = false;
    const size_t claims = claims_at(holders, share);
    if (claims <= budget)
        return;
    lapse_departed(holders, claims - budget);
    if (claims_at(holders, share) > budget)
        lower_level(holders, budget);
}
