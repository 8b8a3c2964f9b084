/* A trace buffer: chunks go in, whole packets come out.
 *
 * It is a log of records (record.h) in a ring of memory, with an index per sequence (sequence.h).
 * A chunk may arrive many times, as it is scraped and then committed, and out of order. Each of
 * its packets is delivered at most once, in its writer's order, and the first packet after a loss
 * is marked. A sequence that waits for a chunk or a patch holds up no other. */
#pragma once

#include "common/base/bytes.h"
#include "proto/perfetto/producer_port.pb.h"
#include "proto/perfetto/trace_stats.pb.h"

enum tw_fill_policy {
    TW_FILL_RING,    /* overwrites the oldest data */
    TW_FILL_DISCARD, /* takes nothing more, for good, once it would have to */
};

/* A producer, as far as the service vouches for it. */
struct tw_identity {
    uint64_t producer_id; /* never reused */
    uint64_t token;
    uint32_t uid;
    int32_t pid; /* 0 if unknown */
    bool has_ledger;
};

struct tw_chunk {
    uint16_t writer_id;
    uint32_t generation;
    uint32_t id;
    uint16_t packet_word;
    bool is_complete;       /* otherwise its last counted fragment is still being written */
    struct tw_span payload; /* may change while it is being read */
};

/* What a store added. */
struct tw_stored {
    uint32_t sequence_id; /* 0 if nothing */
    uint32_t bytes;
};

struct tw_buffer;

/* New sequences take their ids from `*next_sequence_id`, which a session's buffers share. */
int tw_buffer_new(struct tw_buffer **out, size_t capacity, enum tw_fill_policy policy,
                  uint32_t *next_sequence_id);

/* A sealed copy of what is unread. */
int tw_buffer_clone(struct tw_buffer **out, const struct tw_buffer *original);

void tw_buffer_free(struct tw_buffer *buffer);

struct tw_stored tw_buffer_store(struct tw_buffer *buffer, const struct tw_identity *producer,
                                 const struct tw_chunk *chunk);

/* Every patch holds TW_PATCH_BYTES of data. */
void tw_buffer_patch(struct tw_buffer *buffer, uint64_t producer_id,
                     const perfetto_ChunkToPatch *request);

/* The producer is gone, so its sequences stop waiting for what they lack. */
void tw_buffer_close_producer(struct tw_buffer *buffer, uint64_t producer_id);

/* The same for every sequence, now and later. Chunks are still taken. */
void tw_buffer_seal(struct tw_buffer *buffer);

/* Forgets what is unread, without counting it as lost. */
void tw_buffer_clear(struct tw_buffer *buffer);

/* A pass reads what the buffer held when it began, in steps, roughly in order of arrival. */
void tw_buffer_begin_pass(struct tw_buffer *buffer);

/* Appends trace records to `out` until it holds about `enough` bytes, or as much has been looked
 * at. Returns whether the pass is over. If `out` fails, what did not fit stays unread. */
bool tw_buffer_read(struct tw_buffer *buffer, struct tw_bytes *out, size_t enough);

/* The bytes that no pass has reached. */
size_t tw_buffer_backlog(const struct tw_buffer *buffer);

size_t tw_buffer_capacity(const struct tw_buffer *buffer);

uint64_t tw_buffer_bytes_written(const struct tw_buffer *buffer);

uint64_t tw_buffer_invalid_packets(const struct tw_buffer *buffer);

perfetto_BufferStats tw_buffer_stats(const struct tw_buffer *buffer);
