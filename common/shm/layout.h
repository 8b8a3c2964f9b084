/* Perfetto's shared memory layout: the contract between a producer and the service.
 *
 *   memory   | page | page | ...                      all zeros is valid and empty
 *   page     | word | 0 | chunk | chunk | ...         the word holds the layout and each state
 *   chunk    | id | writer | packet word | payload    the packet word holds a count and flags
 *   payload  | length | fragment | length | ...       lengths are varints of 1 to 4 bytes
 *
 * A chunk goes Free -> Writing -> Complete (the producer's moves), then -> Reading -> Free (the
 * service's). While it is Writing, every counted fragment but the last is final, so a writer shows
 * a finished packet by counting one more than it has written. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the layout is little-endian");

enum {
    TW_SHM_MIN_PAGE_BYTES = 4096,
    TW_SHM_MAX_PAGE_BYTES = 32768,
    TW_SHM_PERFETTO_MAX_BYTES = 32 << 20, /* the most that Perfetto's service accepts */
    TW_SHM_MAX_BYTES = 256 << 20,         /* the most that ours accepts from a producer */
    TW_MAX_WRITER_ID = 32767,
    TW_MAX_BUFFER_ID = 65535,
};

struct tw_page_header {
    _Atomic uint32_t word; /* two bits of state per chunk, from bit 0; the layout in bits 28-30 */
    uint32_t reserved;
};

struct tw_chunk_header {
    _Atomic uint32_t chunk_id;
    _Atomic uint16_t writer_id;
    _Atomic uint16_t packet_word;
};

_Static_assert(sizeof(struct tw_page_header) == 8, "page header");
_Static_assert(sizeof(struct tw_chunk_header) == 8, "chunk header");
_Static_assert(offsetof(struct tw_chunk_header, packet_word) == 6, "packet word");

enum tw_chunk_state {
    TW_CHUNK_FREE = 0,
    TW_CHUNK_WRITING = 1,
    TW_CHUNK_READING = 2,
    TW_CHUNK_COMPLETE = 3,
};

enum tw_packet_word {
    TW_CHUNK_COUNT_MASK = 0x03ff,
    TW_CHUNK_FROM_PREVIOUS = 0x0400, /* the first fragment continues a packet */
    TW_CHUNK_TO_NEXT = 0x0800,       /* the last fragment is continued */
    TW_CHUNK_NEEDS_PATCH = 0x1000,   /* the last fragment has lengths still to be filled in */
};

enum {
    TW_FRAGMENT_MAX_LENGTH_BYTES = 4,
    TW_FRAGMENT_ABANDONED = (1 << 28) - 1, /* as a length: the writer gave this packet up */
    TW_PATCH_BYTES = 4,
};

enum {
    TW_PAGE_LAYOUT_SHIFT = 28,
    TW_PAGE_STATES_MASK = (1 << TW_PAGE_LAYOUT_SHIFT) - 1,
    TW_PAGE_ONE_CHUNK = 1 << TW_PAGE_LAYOUT_SHIFT, /* the only layout that our SDK uses */
};

static inline uint32_t tw_page_chunk_count(uint32_t word) {
    static const uint8_t counts[8] = {0, 1, 2, 4, 7, 14, 0, 0};
    return counts[word >> TW_PAGE_LAYOUT_SHIFT & 7];
}

/* With its header. `n_chunks` is not 0. */
static inline size_t tw_page_chunk_bytes(size_t page_bytes, uint32_t n_chunks) {
    return (page_bytes - sizeof(struct tw_page_header)) / n_chunks & ~(size_t)3;
}

static inline enum tw_chunk_state tw_page_state(uint32_t word, uint32_t chunk) {
    return (enum tw_chunk_state)(word >> 2 * chunk & 3);
}

static inline uint32_t tw_page_with_state(uint32_t word, uint32_t chunk,
                                          enum tw_chunk_state state) {
    return (word & ~(UINT32_C(3) << 2 * chunk)) | (uint32_t)state << 2 * chunk;
}
