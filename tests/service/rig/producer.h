/* A scripted producer of Perfetto's kind, which does each step only when told. */
#pragma once

#include "common/shm/layout.h"
#include "common/shm/region.h"
#include "tests/service/rig/link.h"

/* Field numbers of the commands. */
enum command {
    START = 1,
    STOP = 2,
    MEMORY = 3,
    FLUSH = 5,
    SETUP = 6,
    CLEAR = 7
};

/* Extra fields for InitializeConnection, and for a data source's descriptor. */
#define SCRAPING number_field(4, 1)
#define ACKS_STOP number_field(2, 1)
#define ACKS_START number_field(3, 1)
#define TAKES_CLEARS number_field(4, 1)
#define NO_FLUSH number_field(9, 1)

struct producer {
    struct link *link;
    uint64_t commands_id;
    struct tw_region memory;
    size_t page_bytes;
    uint16_t last_writer_id;
};

struct writer {
    struct producer *producer;
    uint16_t id;
    uint32_t buffer_id, next_chunk_id;
};

/* One that fills a page. */
struct chunk {
    struct writer *writer;
    uint32_t page, id;
    size_t used;
};

/* Initialises, with no data source. `memory_fd` may be -1. */
struct producer *producer_open(const char *name, struct tw_span extra, int memory_fd);

struct producer *producer_on(struct link *link, const char *name, struct tw_span extra,
                             int memory_fd);

/* Returns the service's complaint, which is empty on success. */
const char *producer_register(struct producer *producer, const char *source, struct tw_span extra);

/* A producer that asks for scraping and has registered SOURCE with `extra`. */
struct producer *producer_with_source(const char *name, struct tw_span extra);

/* Waits for the next command of this kind, passing over others, and returns its body. */
struct tw_span producer_next(struct producer *producer, enum command kind);

/* Takes the commands that have come by now, and names them, as in "memory setup start". */
const char *producer_drain(struct producer *producer);

/* Waits for the next flush and acknowledges it. Returns the command. */
struct tw_span producer_ack_flush(struct producer *producer);

void producer_trigger(struct producer *producer, const char *name);

/* Waits for the next start, and registers a writer for its buffer. */
struct writer *producer_started_writer(struct producer *producer);

struct writer *producer_writer(struct producer *producer, uint32_t buffer_id);

/* The writer's next chunk, being written. `flags` are of enum tw_packet_word. */
struct chunk chunk_open(struct writer *writer, uint16_t flags);

void chunk_append(struct chunk *chunk, struct tw_span fragment);

/* Counts a packet that is yet to come, which makes the last one final. */
void chunk_announce(struct chunk *chunk);

uint8_t *chunk_payload(const struct chunk *chunk);

_Atomic uint32_t *chunk_page_word(const struct chunk *chunk);

void chunk_complete(const struct chunk *chunk, uint16_t more_flags);

void chunk_commit(const struct chunk *chunk);

/* Writes and commits one packet, over as many chunks as it needs. */
void writer_put(struct writer *writer, struct tw_span packet);

void writer_write(struct writer *writer, const char *label);
