#include "service/buffers/sequence.h"

#include <assert.h>
#include <errno.h>

#include "common/base/random.h"

/* An older generation may still have chunks in shared memory, so it stays open for a while. Once
 * this many more have been replaced, its chunks have long been committed. */
enum {
    MAX_REPLACED = 4096
};

#define ABSENT (UINT64_C(1) << 63)

/* One producer's open sequences. */
struct tw_origin {
    uint64_t producer_id;
    struct tw_sequence *writers;  /* the newest generation of each */
    struct tw_sequence *replaced; /* the others, oldest first */
    uint64_t salt;                /* so that no choice of generations fills one bucket */
    UT_hash_handle hh;
};

size_t tw_sequence_rank(const struct tw_sequence *sequence, uint32_t chunk_id) {
    size_t low = 0, high = sequence->n_pieces;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (tw_id_precedes(tw_sequence_piece(sequence, middle)->chunk_id, chunk_id))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool tw_sequence_reserve(struct tw_sequence *sequence) {
    if (sequence->first_piece + sequence->n_pieces < sequence->capacity)
        return true;
    const size_t capacity = sequence->n_pieces * 2 + 2;
    struct tw_index_piece *pieces = calloc(capacity, sizeof *pieces);
    if (!pieces)
        return false;
    if (sequence->n_pieces)
        memcpy(pieces, tw_sequence_piece(sequence, 0), sequence->n_pieces * sizeof *pieces);
    free(sequence->pieces);
    sequence->pieces = pieces;
    sequence->first_piece = 0;
    sequence->capacity = capacity;
    return true;
}

void tw_sequence_insert(struct tw_sequence *sequence, struct tw_index_piece piece) {
    const size_t rank = tw_sequence_rank(sequence, piece.chunk_id + 1);
    struct tw_index_piece *slot = tw_sequence_piece(sequence, rank);
    memmove(slot + 1, slot, (sequence->n_pieces++ - rank) * sizeof *slot);
    *slot = piece;
}

void tw_sequence_remove(struct tw_sequence *sequence, size_t rank) {
    struct tw_index_piece *slot = tw_sequence_piece(sequence, rank);
    sequence->n_pieces--;
    if (rank == 0)
        sequence->first_piece++;
    else
        memmove(slot, slot + 1, (sequence->n_pieces - rank) * sizeof *slot);
}

static void free_sequence(struct tw_index *index, struct tw_sequence *sequence) {
    assert(index->sequences);
    HASH_DELETE(by_id, index->sequences, sequence);
    free(sequence->pieces);
    free(sequence);
}

void tw_index_collect(struct tw_index *index, struct tw_sequence *sequence) {
    if (!sequence->origin && sequence->n_pieces == 0)
        free_sequence(index, sequence);
}

static void close_generation(struct tw_index *index, struct tw_sequence *sequence) {
    sequence->newer->older = sequence->older;
    if (sequence->older)
        sequence->older->newer = sequence->newer;
    sequence->origin = NULL;
    tw_index_collect(index, sequence);
}

static void close_replaced(struct tw_index *index, struct tw_origin *origin) {
    struct tw_sequence *oldest = origin->replaced;
    HASH_DELETE(by_writer, origin->replaced, oldest);
    close_generation(index, oldest);
}

static void free_origin(struct tw_index *index, struct tw_origin *origin) {
    while (origin->replaced)
        close_replaced(index, origin);
    struct tw_sequence *sequence = origin->writers;
    HASH_CLEAR(by_writer, origin->writers);
    while (sequence) {
        struct tw_sequence *following = sequence->by_writer.next;
        sequence->origin = NULL;
        tw_index_collect(index, sequence);
        sequence = following;
    }
    free(origin);
}

static void close_origin(struct tw_index *index, struct tw_origin *origin) {
    HASH_DELETE(hh, index->origins, origin);
    free_origin(index, origin);
}

static struct tw_origin *find_origin(const struct tw_index *index, uint64_t producer_id) {
    struct tw_origin *origin;
    HASH_FIND(hh, index->origins, &producer_id, sizeof producer_id, origin);
    return origin;
}

static struct tw_origin *open_origin(struct tw_index *index, uint64_t producer_id) {
    struct tw_origin *origin = find_origin(index, producer_id);
    if (origin || !(origin = calloc(1, sizeof *origin)))
        return origin;
    origin->producer_id = producer_id;
    origin->salt = tw_random_fresh();
    HASH_ADD(hh, index->origins, producer_id, sizeof producer_id, origin);
    if (origin->hh.tbl)
        return origin;
    free(origin);
    return NULL;
}

void tw_index_close_producer(struct tw_index *index, uint64_t producer_id) {
    struct tw_origin *origin = find_origin(index, producer_id);
    if (origin)
        close_origin(index, origin);
}

struct tw_sequence *tw_index_by_id(const struct tw_index *index, uint32_t id) {
    struct tw_sequence *sequence;
    HASH_FIND(by_id, index->sequences, &id, sizeof id, sequence);
    return sequence;
}

struct tw_sequence *tw_index_by_writer(const struct tw_index *index, uint64_t producer_id,
                                       uint16_t writer_id) {
    const struct tw_origin *origin = find_origin(index, producer_id);
    struct tw_sequence *sequence = NULL;
    if (origin)
        HASH_FIND(by_writer, origin->writers, &writer_id, sizeof writer_id, sequence);
    return sequence;
}

/* Files a copy of `model`, closed and with no pieces. */
static struct tw_sequence *add_sequence(struct tw_index *index, const struct tw_sequence *model) {
    struct tw_sequence *sequence = malloc(sizeof *sequence);
    if (!sequence)
        return NULL;
    *sequence = (struct tw_sequence){.id = model->id,
                                     .writer_id = model->writer_id,
                                     .generation = model->generation,
                                     .producer = model->producer,
                                     .trailer = tw_trailer_for(&model->producer, model->id),
                                     .has_cursor = model->has_cursor,
                                     .cursor = model->cursor,
                                     .gap = model->gap};
    HASH_ADD(by_id, index->sequences, id, sizeof sequence->id, sequence);
    if (sequence->by_id.tbl)
        return sequence;
    free(sequence);
    return NULL;
}

static uint64_t generation_key(const struct tw_origin *origin, uint16_t writer_id,
                               uint32_t generation) {
    return origin->salt ^ ((uint64_t)writer_id << 32 | generation);
}

static bool queue_replaced(struct tw_index *index, struct tw_sequence *sequence) {
    struct tw_origin *origin = sequence->origin;
    if (HASH_CNT(by_writer, origin->replaced) == MAX_REPLACED)
        close_replaced(index, origin);
    sequence->generation_key = generation_key(origin, sequence->writer_id, sequence->generation);
    HASH_ADD(by_writer, origin->replaced, generation_key, sizeof sequence->generation_key,
             sequence);
    return sequence->by_writer.tbl != NULL;
}

/* Puts a new sequence among its writer's generations, of which `newest` may be NULL. */
static bool link_generation(struct tw_index *index, struct tw_sequence *sequence,
                            struct tw_sequence *newest) {
    struct tw_origin *origin = sequence->origin;
    if (newest && tw_id_precedes(sequence->generation, newest->generation)) {
        if (!queue_replaced(index, sequence))
            return false;
        sequence->newer = newest;
        sequence->older = newest->older;
        if (newest->older)
            newest->older->newer = sequence;
        newest->older = sequence;
        return true;
    }
    HASH_ADD(by_writer, origin->writers, writer_id, sizeof sequence->writer_id, sequence);
    if (!sequence->by_writer.tbl)
        return false;
    if (newest) {
        HASH_DELETE(by_writer, origin->writers, newest);
        newest->newer = sequence;
        sequence->older = newest;
        if (!queue_replaced(index, newest))
            close_generation(index, newest);
    }
    return true;
}

static struct tw_sequence *add_open_sequence(struct tw_index *index,
                                             const struct tw_sequence *model) {
    const uint64_t producer_id = model->producer.producer_id;
    struct tw_origin *origin = open_origin(index, producer_id);
    struct tw_sequence *sequence = origin ? add_sequence(index, model) : NULL;
    if (!sequence)
        return NULL;
    sequence->origin = origin;
    if (link_generation(index, sequence, tw_index_by_writer(index, producer_id, model->writer_id)))
        return sequence;
    free_sequence(index, sequence);
    return NULL;
}

/* Skips 0 and the service's own id, and any still in use, should the counter ever wrap. */
static uint32_t take_sequence_id(struct tw_index *index) {
    uint32_t *next = index->next_sequence_id;
    while (*next <= TW_SERVICE_SEQUENCE_ID || tw_index_by_id(index, *next))
        ++*next;
    return (*next)++;
}

struct tw_sequence *tw_index_open(struct tw_index *index, const struct tw_identity *producer,
                                  const struct tw_chunk *chunk) {
    struct tw_sequence *known = tw_index_by_writer(index, producer->producer_id, chunk->writer_id);
    if (known && known->generation != chunk->generation) {
        const struct tw_origin *origin = known->origin;
        const uint64_t key = generation_key(origin, chunk->writer_id, chunk->generation);
        HASH_FIND(by_writer, origin->replaced, &key, sizeof key, known);
    }
    if (known)
        return known;

    return add_open_sequence(index, &(struct tw_sequence){.id = take_sequence_id(index),
                                                          .writer_id = chunk->writer_id,
                                                          .generation = chunk->generation,
                                                          .producer = *producer,
                                                          .has_cursor = producer->has_ledger});
}

/* What stands for a producer's id until it is back. No other user can claim it. */
static uint64_t absent_id(uint64_t token, uint32_t uid) {
    return ABSENT | (token & ~ABSENT & ~(uint64_t)UINT32_MAX) | uid;
}

struct tw_sequence *tw_index_restore(struct tw_index *index, const struct tw_bookmark *bookmark) {
    struct tw_sequence *known = tw_index_by_id(index, bookmark->sequence_id);
    if (known)
        return known;
    const struct tw_identity producer = {.producer_id = absent_id(bookmark->token, bookmark->uid),
                                         .token = bookmark->token,
                                         .uid = bookmark->uid,
                                         .pid = bookmark->pid,
                                         .has_ledger = bookmark->has_ledger,
                                         .machine_id =
                                             bookmark->is_remote ? (uint32_t)bookmark->token : 0};
    const struct tw_sequence model = {.id = bookmark->sequence_id,
                                      .writer_id = bookmark->writer_id,
                                      .generation = bookmark->generation,
                                      .producer = producer,
                                      .has_cursor = bookmark->has_cursor,
                                      .cursor = {bookmark->chunk_id, bookmark->fragment},
                                      .gap = bookmark->gap};
    if (index->next_sequence_id) /* a clone begins no sequences, so it has no counter */
        *index->next_sequence_id = TW_MAX(*index->next_sequence_id, model.id + 1);
    /* Only a producer with a ledger can come back as itself. */
    return bookmark->has_ledger && !bookmark->is_closed ? add_open_sequence(index, &model)
                                                        : add_sequence(index, &model);
}

void tw_index_reunite(struct tw_index *index, const struct tw_identity *producer) {
    struct tw_origin *origin = find_origin(index, absent_id(producer->token, producer->uid));
    if (!origin || find_origin(index, producer->producer_id))
        return;
    HASH_DELETE(hh, index->origins, origin);
    origin->producer_id = producer->producer_id;
    HASH_ADD(hh, index->origins, producer_id, sizeof origin->producer_id, origin);
    if (!origin->hh.tbl)
        free_origin(index, origin);
}

void tw_index_close_departed(struct tw_index *index, bool (*has_departed)(int32_t pid)) {
    for (struct tw_origin *origin = index->origins, *following; origin; origin = following) {
        following = origin->hh.next;
        if (origin->producer_id & ABSENT && origin->writers &&
            has_departed(origin->writers->producer.pid))
            close_origin(index, origin);
    }
}

int tw_index_copy(struct tw_index *index, const struct tw_index *original) {
    for (const struct tw_sequence *model = original->sequences; model; model = model->by_id.next) {
        if (model->n_pieces == 0)
            continue;
        struct tw_sequence *sequence = add_sequence(index, model);
        if (!sequence || !(sequence->pieces = calloc(model->n_pieces, sizeof *model->pieces)))
            return -ENOMEM;
        sequence->n_pieces = sequence->capacity = model->n_pieces;
        memcpy(sequence->pieces, tw_sequence_piece(model, 0),
               model->n_pieces * sizeof *model->pieces);
    }
    return 0;
}

void tw_index_deinit(struct tw_index *index) {
    while (index->origins)
        close_origin(index, index->origins);
    while (index->sequences)
        free_sequence(index, index->sequences);
}
