/* A buffer's index. A sequence is the output of one generation of one writer: where its unread
 * records are, in order, and how far it has been read. It lives until it is closed and drained. */
#pragma once

#include "common/base/hash.h"
#include "service/buffers/packet.h"
#include "service/buffers/record.h"

/* An unread record. */
struct tw_index_piece {
    uint64_t position;
    uint32_t chunk_id;
};

/* A fragment's place in its sequence. */
struct tw_cursor {
    uint32_t chunk_id;
    uint16_t fragment;
};

struct tw_sequence {
    uint32_t id;
    uint16_t writer_id;
    uint32_t generation;
    struct tw_identity producer;
    struct tw_trailer trailer;

    struct tw_index_piece *pieces; /* `n_pieces` of them, in order, from `first_piece` */
    size_t first_piece, n_pieces, capacity;

    bool has_cursor;         /* Perfetto's writers may start at any chunk id */
    struct tw_cursor cursor; /* all before it is read or lost */
    uint32_t gap;            /* enum tw_gap, for the next packet delivered */
    uint64_t stalled_in_pass, cut_in_pass;
    struct tw_cursor cut; /* where that pass stops */
    bool has_discarded;
    uint32_t last_discarded_id; /* so that a chunk seen twice counts once */

    struct tw_origin *origin;          /* NULL once closed: nothing more will come */
    struct tw_sequence *older, *newer; /* open generations of the same writer */
    uint64_t generation_key;
    UT_hash_handle by_id;
    UT_hash_handle by_writer; /* in its origin: by generation if `newer` is set */

    /* Only in a buffer with shares: */
    struct tw_holder *holder; /* while it has pieces */
    size_t heap_rank;
    struct tw_sequence *prev_owed, *next_owed;
    uint32_t last_owed_id;
    bool is_shut_out; /* of a discarding buffer */
    /* It was rebuilt after a loss, which moving may have left anywhere up to the chunk that follows
     * this one. Nothing would end a wait for it, as a share is never overwritten. */
    bool may_have_holes;
    uint32_t last_rebuilt_id;
};

struct tw_index {
    struct tw_sequence *sequences; /* by id */
    struct tw_origin *origins;     /* by producer */
    uint32_t *next_sequence_id;
};

void tw_index_deinit(struct tw_index *index);

/* Copies the sequences that have something unread, as closed ones. */
int tw_index_copy(struct tw_index *index, const struct tw_index *original);

/* Finds the chunk's sequence or begins it. NULL when memory is short. */
struct tw_sequence *tw_index_open(struct tw_index *index, const struct tw_identity *producer,
                                  const struct tw_chunk *chunk);

/* Begins a sequence as it was. If it is open, it waits for its producer. NULL when memory is short.
 */
struct tw_sequence *tw_index_restore(struct tw_index *index, const struct tw_bookmark *bookmark);

void tw_index_reunite(struct tw_index *index, const struct tw_identity *producer);

void tw_index_close_departed(struct tw_index *index, bool (*has_departed)(int32_t pid));

struct tw_sequence *tw_index_by_id(const struct tw_index *index, uint32_t id);

/* The newest generation of a writer, or NULL. */
struct tw_sequence *tw_index_by_writer(const struct tw_index *index, uint64_t producer_id,
                                       uint16_t writer_id);

void tw_index_close_producer(struct tw_index *index, uint64_t producer_id);

/* Frees the sequence if it is closed and drained. */
void tw_index_collect(struct tw_index *index, struct tw_sequence *sequence);

/* The `token` of a producer's records and bookmarks. */
static inline uint64_t tw_stored_token(const struct tw_identity *producer) {
    return producer->machine_id ? producer->machine_id : producer->token;
}

/* Ids wrap, so order holds only within half their range. */
static inline bool tw_id_precedes(uint32_t a, uint32_t b) {
    return (int32_t)(a - b) < 0;
}

static inline bool tw_sequence_is_owed(const struct tw_sequence *sequence) {
    return sequence->prev_owed != NULL;
}

static inline struct tw_index_piece *tw_sequence_piece(const struct tw_sequence *sequence,
                                                       size_t rank) {
    return &sequence->pieces[sequence->first_piece + rank];
}

static inline uint16_t tw_sequence_first_unread(const struct tw_sequence *sequence,
                                                uint32_t chunk_id) {
    return sequence->has_cursor && chunk_id == sequence->cursor.chunk_id ? sequence->cursor.fragment
                                                                         : 0;
}

/* How many pieces belong to chunks before this one. */
size_t tw_sequence_rank(const struct tw_sequence *sequence, uint32_t chunk_id);

/* Makes sure that the next insertion has room. */
bool tw_sequence_reserve(struct tw_sequence *sequence);

/* Files the piece after any others of its chunk. */
void tw_sequence_insert(struct tw_sequence *sequence, struct tw_index_piece piece);

void tw_sequence_remove(struct tw_sequence *sequence, size_t rank);
