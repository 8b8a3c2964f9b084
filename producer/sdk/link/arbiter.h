/* Hands out the chunks of one shared memory, one to a page, and queues the finished ones for the
 * SDK's thread to commit. Its connection owns it. Unless marked, the functions are lock-free and
 * safe on any thread and in a signal handler. */
#pragma once

#include <stdbool.h>

#include "common/shm/ledger.h"
#include "common/shm/region.h"

enum {
    TW_PAGE_BYTES = 8192,
    TW_CHUNK_PAYLOAD_BYTES =
        TW_PAGE_BYTES - sizeof(struct tw_page_header) - sizeof(struct tw_chunk_header),
    TW_MAX_PAGES = TW_SHM_MAX_BYTES / TW_PAGE_BYTES,
    TW_NO_PAGE = TW_MAX_PAGES,
};

struct tw_page {
    struct tw_page_header header;
    struct tw_chunk_header chunk;
    uint8_t payload[TW_CHUNK_PAYLOAD_BYTES];
};

_Static_assert(sizeof(struct tw_page) == TW_PAGE_BYTES, "page");

/* What marks a chunk as the next of one writer. */
struct tw_chunk_label {
    uint16_t writer_id; /* 0 for none */
    uint32_t generation;
    uint32_t buffer_id;
    uint32_t chunk_id;
};

struct tw_arbiter {
    struct tw_region memory;
    struct tw_region ledger;
    uint32_t n_pages;
    uint32_t batch_chunks;

    /* Hints, so relaxed: a stale value costs a longer search or a later wake-up. */
    _Atomic uint32_t search_from;
    _Atomic uint32_t n_finished;
    _Atomic uint64_t full_until_ns;

    _Atomic uint64_t n_writer_ids_tried;
    _Atomic bool is_writer_id_taken[TW_MAX_WRITER_ID + 1];

    _Atomic uint32_t last_finished;       /* the top of a stack of pages, or TW_NO_PAGE */
    _Atomic uint32_t links[TW_MAX_PAGES]; /* for each page on it, the one below */
    uint32_t first_parked, last_parked;   /* a queue in the same links, for the SDK's thread */
    uint32_t n_posted;                    /* a posted page's link holds its place in this count */
};

struct tw_arbiter_files {
    int memory_fd;
    int ledger_fd;
};

/* `arbiter` is all zeros. The caller closes whichever files were set, even after a failure. */
int tw_arbiter_init(struct tw_arbiter *arbiter, size_t memory_bytes,
                    struct tw_arbiter_files *files);

void tw_arbiter_deinit(struct tw_arbiter *arbiter);

/* Lets go of the shared memory, but leaves every pointer into it harmless. */
void tw_arbiter_disown(struct tw_arbiter *arbiter);

/* Where a session's drops are counted. For one thread at a time, before that session writes. */
struct tw_ledger_tally *tw_arbiter_open_tally(struct tw_arbiter *arbiter, uint32_t buffer_id,
                                              uint64_t session_id);

/* Sets the label's writer id and generation. False if every id is in use. */
bool tw_arbiter_claim_writer_id(struct tw_arbiter *arbiter, struct tw_chunk_label *label);

void tw_arbiter_release_writer_id(struct tw_arbiter *arbiter, uint16_t writer_id);

/* Whether a search failed so recently that another would be a waste. */
static inline bool tw_arbiter_is_full(const struct tw_arbiter *arbiter, uint64_t now_ns) {
    return now_ns < atomic_load_explicit(&arbiter->full_until_ns, memory_order_relaxed);
}

/* A labelled, empty chunk, or NULL. */
struct tw_page *tw_arbiter_acquire(struct tw_arbiter *arbiter, const struct tw_chunk_label *label,
                                   uint64_t now_ns);

/* Gives the chunk up. True if that completes a batch, for which the SDK's thread should wake. */
bool tw_arbiter_finish(struct tw_arbiter *arbiter, struct tw_page *page);

static inline bool tw_arbiter_has_finished(const struct tw_arbiter *arbiter) {
    return atomic_load_explicit(&arbiter->last_finished, memory_order_relaxed) != TW_NO_PAGE;
}

/* For the SDK's thread: takes the finished chunks, and returns the page of the oldest. */
uint32_t tw_arbiter_take_finished(struct tw_arbiter *arbiter);

/* The page of the next oldest, or TW_NO_PAGE. Ask both of these before committing `page`. */
uint32_t tw_arbiter_next_finished(const struct tw_arbiter *arbiter, uint32_t page);

/* Sets a taken page aside. The second function takes them all again, and returns the oldest. */
void tw_arbiter_park(struct tw_arbiter *arbiter, uint32_t page);
uint32_t tw_arbiter_take_parked(struct tw_arbiter *arbiter);

/* Notes that a taken page is being committed. */
void tw_arbiter_note_posted(struct tw_arbiter *arbiter, uint32_t page);

/* Once the service has gone: takes back every posted page that it did not free, as Complete, and
 * sets `oldest`. False if memory is short. */
bool tw_arbiter_take_posted(struct tw_arbiter *arbiter, uint32_t *oldest);

/* Tells the service that the end of the connection is not a death. There must be a ledger. */
void tw_arbiter_say_goodbye(struct tw_arbiter *arbiter);

/* Says which buffer the chunks and drops labelled with buffer 0 are for. */
void tw_arbiter_assign_early(struct tw_arbiter *arbiter, uint32_t buffer_id, uint64_t session_id);

/* What a label's buffer id stands for: 0 for an early one that has no buffer. */
uint32_t tw_arbiter_resolve_buffer(const struct tw_arbiter *arbiter, uint32_t buffer_id);

/* The next page from `*page` on that holds an early chunk. Returns its writer, or 0 for none. */
uint16_t tw_arbiter_next_early_writer(const struct tw_arbiter *arbiter, uint32_t *page);

/* As the page was labelled. */
uint32_t tw_arbiter_buffer_of(const struct tw_arbiter *arbiter, uint32_t page);
