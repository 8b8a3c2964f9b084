/* The service's side of one producer's shared memory and ledger.
 *
 * The producer can rewrite any byte of either at any time. Only the sizes are trusted: every value
 * is loaded once and bounded, and no retry is endless. */
#pragma once

#include "common/shm/ledger.h"
#include "common/shm/region.h"
#include "service/buffers/buffer.h"

struct tw_memory {
    struct tw_region region; /* all zeros until there is memory */
    size_t page_bytes;       /* 0 until there is, or it is emulated */
    int fd;                  /* kept to find the pages in use without touching the rest, or -1 */
    struct tw_region ledger;
};

#define TW_NO_MEMORY ((struct tw_memory){.fd = -1})

/* A chunk, and where it was found. */
struct tw_found_chunk {
    struct tw_chunk chunk;
    uint32_t page, index, layout;
    uint32_t buffer_id; /* by the ledger; 0 without one */
};

/* Makes memory for a producer, by Perfetto's rules for the wishes, of which 0 means none. Returns
 * a descriptor for the caller to pass on and close, or a negative errno. */
int tw_memory_create(struct tw_memory *memory, uint64_t wished_bytes, uint64_t wished_page_bytes);

/* For a producer that keeps its memory to itself: only the page size is settled. */
void tw_memory_emulate(struct tw_memory *memory, uint64_t wished_page_bytes);

/* Maps memory that the producer made. The descriptors stay the caller's. */
int tw_memory_adopt(struct tw_memory *memory, int fd, size_t page_bytes);

int tw_memory_adopt_ledger(struct tw_memory *memory, int fd, uint64_t *token);

/* Of a producer with a ledger. */
bool tw_memory_has_goodbye(const struct tw_memory *memory);

void tw_memory_deinit(struct tw_memory *memory);

/* Moves a chunk from Complete to Reading. False if there is no such chunk. */
bool tw_memory_take(const struct tw_memory *memory, uint32_t page, uint32_t index,
                    struct tw_found_chunk *found);

void tw_memory_release(const struct tw_memory *memory, const struct tw_found_chunk *found);

/* Releases the chunks that were taken and kept, and that the ledger says are for this buffer. */
void tw_memory_release_kept(const struct tw_memory *memory, uint32_t buffer_id);

/* Appends a tw_found_chunk to `out` for each chunk that is being written or awaits its commit, in
 * the order in which a ring should get them. Changes nothing. */
void tw_memory_scrape(const struct tw_memory *memory, struct tw_bytes *out);

/* The size of the chunks that await their commit. */
size_t tw_memory_uncommitted_bytes(const struct tw_memory *memory);

/* Adds the events that were dropped on their way to one buffer, by cause. */
void tw_memory_add_drops(const struct tw_memory *memory, uint16_t buffer_id, uint64_t session_id,
                         uint64_t dropped[TW_N_DROP_CAUSES]);

/* A chunk that came in a commit, header and all, in place of a position. */
bool tw_chunk_parse_inline(struct tw_chunk *chunk, struct tw_span data, bool is_complete);
