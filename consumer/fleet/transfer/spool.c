#include "consumer/fleet/transfer/spool.h"

#include <errno.h>
#include <pthread.h>

enum {
    N_PIECES = 2
};

struct tw_spool {
    struct tw_consumer *consumer;
    int64_t session_id, trace_id;
    pthread_t thread;
    size_t piece_bytes;
    struct tw_bytes pieces[N_PIECES]; /* a ring, in `storage` */

    pthread_mutex_t lock;
    pthread_cond_t changed;
    uint64_t n_filled, n_lent; /* the last one lent is still in use */
    bool is_closed;
    uint8_t storage[];
};

/* Returns once the piece after this one is free to fill, or false if nobody wants it. */
static bool hand_over(struct tw_spool *spool, bool is_last) {
    pthread_mutex_lock(&spool->lock);
    spool->n_filled++;
    pthread_cond_signal(&spool->changed);
    while (!is_last && !spool->is_closed && spool->n_filled + 1 >= spool->n_lent + N_PIECES)
        pthread_cond_wait(&spool->changed, &spool->lock);
    const bool is_wanted = !spool->is_closed;
    pthread_mutex_unlock(&spool->lock);
    return is_wanted;
}

static int on_trace_bytes(void *user, const void *data, size_t size) {
    struct tw_spool *spool = user;
    for (size_t at = 0; at < size;) {
        struct tw_bytes *piece = &spool->pieces[spool->n_filled % N_PIECES];
        const size_t taken = TW_MIN(size - at, spool->piece_bytes - piece->size);
        memcpy(piece->data + piece->size, (const uint8_t *)data + at, taken);
        piece->size += taken;
        at += taken;
        if (piece->size < spool->piece_bytes)
            break;
        if (!hand_over(spool, false))
            return -ECANCELED;
        tw_bytes_clear(&spool->pieces[spool->n_filled % N_PIECES]);
    }
    return 0;
}

static void *run(void *context) {
    struct tw_spool *spool = context;
    tw_consumer_read_stored_trace(spool->consumer, spool->session_id, spool->trace_id,
                                  on_trace_bytes, NULL, spool);
    hand_over(spool, true);
    return NULL;
}

struct tw_spool *tw_spool_new(struct tw_consumer *consumer, int64_t session_id, int64_t trace_id,
                              size_t piece_bytes) {
    struct tw_spool *spool = malloc(sizeof *spool + N_PIECES * piece_bytes);
    if (!spool)
        return NULL;
    *spool = (struct tw_spool){.consumer = consumer,
                               .session_id = session_id,
                               .trace_id = trace_id,
                               .piece_bytes = piece_bytes,
                               .lock = PTHREAD_MUTEX_INITIALIZER,
                               .changed = PTHREAD_COND_INITIALIZER};
    for (size_t i = 0; i < N_PIECES; i++)
        spool->pieces[i] = tw_bytes_fixed(spool->storage + i * piece_bytes, piece_bytes);
    if (pthread_create(&spool->thread, NULL, run, spool) == 0)
        return spool;
    free(spool);
    return NULL;
}

void tw_spool_free(struct tw_spool *spool) {
    if (!spool)
        return;
    pthread_mutex_lock(&spool->lock);
    spool->is_closed = true;
    pthread_cond_signal(&spool->changed);
    pthread_mutex_unlock(&spool->lock);
    pthread_join(spool->thread, NULL);
    free(spool);
}

struct tw_span tw_spool_next(struct tw_spool *spool) {
    pthread_mutex_lock(&spool->lock);
    const uint64_t index = spool->n_lent++;
    pthread_cond_signal(&spool->changed);
    while (spool->n_filled <= index)
        pthread_cond_wait(&spool->changed, &spool->lock);
    pthread_mutex_unlock(&spool->lock);
    return tw_bytes_span(&spool->pieces[index % N_PIECES]);
}
