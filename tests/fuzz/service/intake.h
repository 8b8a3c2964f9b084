/* One producer's shared memory and one small buffer, with no service around them. A script plays
 * both sides: it writes the memory, and says when to commit, patch, scrape and read. Its first step
 * chooses the buffer's size, policy and shares. */
#pragma once

#include "service/shm/memory.h"
#include "tests/fuzz/service/chunks.h"
#include "tests/fuzz/service/script.h"

enum {
    INTAKE_PAGES = 32,
    INTAKE_BUFFER_ID = 1
};

enum intake_step {
    INTAKE_WRITE,  /* page, offset, bytes */
    INTAKE_COMMIT, /* page, chunk, whether to keep it */
    INTAKE_INLINE, /* whether it is complete, the chunk */
    INTAKE_PATCH,  /* a ChunkToPatch */
    INTAKE_SAMPLE, /* which, writer, the id's top and bottom bytes, flags to toggle */
    INTAKE_SCRAPE,
    INTAKE_READ, /* the size of a batch, whether to cut the pass */
    INTAKE_CONFIRM,
    INTAKE_CLONE,
    INTAKE_CLEAR,
    INTAKE_FORGET,    /* whether all is old, or nothing */
    INTAKE_RECONNECT, /* the next producer's machine, and what to add to its pid */
    N_INTAKE_STEPS,   /* a target numbers its own from here */
};

struct intake {
    struct tw_memory memory;
    struct tw_identity producer;
    struct tw_buffer_options options;
    struct tw_buffer *buffer;
    uint32_t next_sequence_id;
    uint64_t began_ns;
    struct tw_bytes bookmarks; /* as of the last confirmation */
    size_t n_packets;          /* read so far */
};

struct intake_variant {
    bool has_file;
    unsigned n_steps;
    void (*take_own_step)(struct intake *intake, unsigned kind, struct tw_span data);
};

/* Returns how many packets came out. */
size_t intake_play(const struct intake_variant *variant, struct tw_span input);

/* Steps that write the sample chunks to the first pages, and commit and patch those that are
 * complete, out of order. */
void intake_put_samples(struct tw_bytes *seed, uint16_t writer_id);

/* Adds a seed, which must yield so many packets, and empties it. */
void intake_add_seed(const struct intake_variant *variant, struct tw_bytes *seed, size_t n_packets);
