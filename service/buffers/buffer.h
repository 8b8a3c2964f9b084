/* A trace buffer: chunks go in, whole packets come out.
 *
 * It is a log of records (record.h) in a ring of memory, with an index per sequence (sequence.h).
 * A chunk may arrive many times, as it is scraped and then committed, and out of order. Each of
 * its packets is delivered at most once, in its writer's order, and the first packet after a loss
 * is marked. A sequence that waits for a chunk or a patch holds up no other.
 *
 * Reading destroys nothing until it is confirmed. Until then the buffer, or after a crash its
 * file, can go back to any bookmarks taken since the last confirmation. */
#pragma once

#include "common/base/bytes.h"
#include "proto/perfetto/producer_port.pb.h"
#include "proto/perfetto/trace_stats.pb.h"
#include "service/buffers/record.h"
#include "service/loop/worker.h"

enum tw_fill_policy {
    TW_FILL_RING,    /* overwrites the oldest data */
    TW_FILL_DISCARD, /* takes nothing more, for good, once it would have to */
};

/* A producer. The service vouches for its uid and pid only if it is on the host. */
struct tw_identity {
    uint64_t producer_id; /* never reused */
    uint64_t token;
    uint32_t uid;
    int32_t pid; /* 0 if unknown */
    bool has_ledger;
    uint32_t machine_id;               /* 0 for the host, and for any producer with a ledger */
    char name[TW_IDENTITY_NAME_BYTES]; /* its beginning; empty if unknown */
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

struct tw_buffer_options {
    size_t capacity;
    enum tw_fill_policy policy;
    uint32_t *next_sequence_id; /* which a session's buffers share */
    int fd;                     /* its file, which stays the caller's, or -1 for none */
    struct tw_worker *worker;   /* reserves the file's space */
    uint32_t share_percent;     /* of the capacity, for each process (shares/shares.h); or 0 */
};

/* The file, if there is one, is empty. */
int tw_buffer_new(struct tw_buffer **out, const struct tw_buffer_options *options);

/* Takes up the file of a buffer whose process has died. -EBADMSG if it is damaged. */
int tw_buffer_recover(struct tw_buffer **out, const struct tw_buffer_options *options,
                      struct tw_span bookmarks);

/* Fills a new buffer with whatever is still sound in the damaged file of one like it. */
int tw_buffer_salvage(struct tw_buffer *buffer, int damaged_fd, struct tw_span bookmarks);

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

/* A recovered buffer's sequences wait for their producers. The first of these gives a producer that
 * has come back its own; the second closes those of the producers that will not. */
void tw_buffer_reunite(struct tw_buffer *buffer, const struct tw_identity *producer);

void tw_buffer_close_departed(struct tw_buffer *buffer, bool (*has_departed)(int32_t pid));

/* The same as closing, for every sequence, now and later. Chunks are still taken. */
void tw_buffer_seal(struct tw_buffer *buffer);

/* Forgets what is unread, without counting it as lost. */
void tw_buffer_clear(struct tw_buffer *buffer);

/* Forgets what was stored before this time, unless later data needs it to be decoded. Returns
 * whether the buffer reached back that far. */
bool tw_buffer_forget_before(struct tw_buffer *buffer, uint64_t boot_ns);

/* A pass reads what the buffer held when it began, in steps, roughly in order of arrival. */
void tw_buffer_begin_pass(struct tw_buffer *buffer);

/* Has the pass just begun leave unread each writer's last restart of its state, and what follows.
 */
void tw_buffer_cut_pass(struct tw_buffer *buffer, bool only_with_ledger);

/* Appends trace records to `out` until it holds about `enough` bytes, or as much has been looked
 * at. Returns whether the pass is over. If `out` fails, what did not fit stays unread. */
bool tw_buffer_read(struct tw_buffer *buffer, struct tw_bytes *out, size_t enough);

/* Between passes: appends how far each sequence has been read. No bytes at all mean the start. */
void tw_buffer_write_bookmarks(const struct tw_buffer *buffer, struct tw_bytes *out);

/* What has been read is safe elsewhere, so its memory can be used again. */
void tw_buffer_confirm(struct tw_buffer *buffer);

/* Makes a sealed buffer read again from the bookmarks. */
int tw_buffer_rewind(struct tw_buffer *buffer, struct tw_span bookmarks);

/* Whether a full file system has made it hold less than its capacity. */
bool tw_buffer_was_cramped(const struct tw_buffer *buffer);

/* The bytes that no pass has reached. */
size_t tw_buffer_backlog(const struct tw_buffer *buffer);

/* False in a buffer without shares. */
bool tw_buffer_is_within_share(const struct tw_buffer *buffer, const struct tw_identity *producer);

/* The processes that lost data for holding more than their share, and NULL after the last. */
const struct tw_share_loss *tw_buffer_share_loss(const struct tw_buffer *buffer, size_t index);

size_t tw_buffer_capacity(const struct tw_buffer *buffer);

uint64_t tw_buffer_bytes_written(const struct tw_buffer *buffer);

uint64_t tw_buffer_invalid_packets(const struct tw_buffer *buffer);

perfetto_BufferStats tw_buffer_stats(const struct tw_buffer *buffer);
