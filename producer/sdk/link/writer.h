/* One sequence of packets, from one thread into one buffer. It knows chunks, and nothing of what
 * the packets say. Only its own thread touches it; that may be in a signal handler.
 *
 * The chunk always counts one packet more than has been written, which is what lets the service
 * scrape the last one. All zeros is a closed writer, which never has room. */
#pragma once

#include "producer/sdk/link/connection.h"

enum {
    /* With its length. Packets this long fill a chunk before they can exhaust its count. */
    TW_WRITER_MIN_PACKET_BYTES = 8,
    TW_WRITER_LENGTH_BYTES = 2, /* the most that the length of a packet takes */
};

_Static_assert(TW_CHUNK_PAYLOAD_BYTES / TW_WRITER_MIN_PACKET_BYTES < TW_CHUNK_COUNT_MASK,
               "a chunk's count has ten bits");

struct tw_writer {
    uint8_t *at; /* where the next packet's length goes */
    uint8_t *end;
    struct tw_page *page; /* NULL between chunks */
    uint16_t n_counted;   /* the whole packet word, flags included */

    bool is_registered;
    struct tw_chunk_label label; /* of the next chunk */
    struct tw_connection *connection;
    struct tw_ledger_tally *tally;

    /* A private writer has one chunk of its own, of any size, and its packets never leave. */
    size_t private_bytes, private_state_bytes;
    struct tw_page *private_page; /* mapped on first use, with the state after it */
    const uint8_t *untaken;
};

void tw_writer_open(struct tw_writer *writer, struct tw_connection *connection, uint32_t buffer_id,
                    struct tw_ledger_tally *tally);

void tw_writer_close(struct tw_writer *writer);

/* Finishes the chunk, if there is one, and starts the next. If that fails, sets `cause`. */
bool tw_writer_next_chunk(struct tw_writer *writer, uint64_t now_ns, enum tw_drop_cause *cause);

/* The same in its three steps. */
void tw_writer_finish_chunk(struct tw_writer *writer);
struct tw_page *tw_writer_acquire(struct tw_writer *writer, uint64_t now_ns,
                                  enum tw_drop_cause *cause);
void tw_writer_begin_chunk(struct tw_writer *writer, struct tw_page *page);

/* For a packet that outgrows its chunk. Both give back the chunk, whose last counted fragment is
 * now complete, for tw_writer_hand_in(). The first goes on with the packet in `next`. */
struct tw_page *tw_writer_continue_in(struct tw_writer *writer, struct tw_page *next);
struct tw_page *tw_writer_leave_chunk(struct tw_writer *writer);

void tw_writer_hand_in(struct tw_writer *writer, struct tw_page *page);

/* For callers whose packets can be shorter than TW_WRITER_MIN_PACKET_BYTES. */
static inline bool tw_writer_is_count_full(const struct tw_writer *writer) {
    return (writer->n_counted & TW_CHUNK_COUNT_MASK) == TW_CHUNK_COUNT_MASK;
}

/* Call just after opening. */
void tw_writer_make_private(struct tw_writer *writer, size_t chunk_bytes, size_t state_bytes);

static inline bool tw_writer_is_private(const struct tw_writer *writer) {
    return writer->private_bytes != 0;
}

/* The oldest packet of a private writer's present chunk that has not been taken. */
bool tw_writer_take_private(struct tw_writer *writer, struct tw_span *packet);

/* Zeroed at first. There is some once the writer has had a chunk. */
void *tw_writer_private_state(const struct tw_writer *writer);

static inline size_t tw_writer_room(const struct tw_writer *writer) {
    return (size_t)((uintptr_t)writer->end - (uintptr_t)writer->at);
}

/* Counts the length and packet that the caller wrote from `at` to `packet_end`. */
static inline void tw_writer_publish(struct tw_writer *writer, uint8_t *packet_end) {
    writer->at = packet_end;
    /* Release, paired with the service's acquire when it scrapes: it sees what is counted. */
    atomic_store_explicit(&writer->page->chunk.packet_word, ++writer->n_counted,
                          memory_order_release);
}

/* Copies and publishes a packet, for which there is room. */
void tw_writer_put(struct tw_writer *writer, struct tw_span packet);

/* The same in place: append the packet to the buffer that the first gives, then pass it back. */
struct tw_bytes tw_writer_begin_packet(struct tw_writer *writer);
void tw_writer_end_packet(struct tw_writer *writer, const struct tw_bytes *packet);

/* Relaxed: the service reads a total, after a message or after the producer's death. */
static inline void tw_tally_add(struct tw_ledger_tally *tally, enum tw_drop_cause cause,
                                int64_t n_events) {
    atomic_fetch_add_explicit(&tally->dropped[cause], (uint64_t)n_events, memory_order_relaxed);
}
