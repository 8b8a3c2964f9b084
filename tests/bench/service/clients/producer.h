/* A producer that behaves as Perfetto's SDK does by default: memory from the service, in pages of
 * one chunk, which may be scraped; a registered writer for each session; and the begins and ends
 * of slices, split where a chunk ends. It waits for a free chunk, so it drops nothing. */
#pragma once

#include "common/shm/region.h"
#include "proto/perfetto/producer_port.pb.h"
#include "tests/bench/service/clients/link.h"

#define SOURCE_NAME "bench"

enum {
    CHUNKS_PER_COMMIT = 16
};

struct writer {
    struct writer *next;
    uint64_t instance_id;
    uint16_t id;
    uint32_t buffer_id, next_chunk_id;
    uint32_t page;
    uint8_t *at, *end; /* in its chunk; NULL if it has none */
    uint16_t packet_word;
};

struct producer {
    struct link link;
    uint64_t commands_id;
    struct tw_region memory;
    size_t page_bytes;
    struct writer *writers;
    uint16_t last_writer_id;
    perfetto_ChunkToMove moves[CHUNKS_PER_COMMIT];
    pb_size_t n_moves;
};

/* So many connections, each watched and with SOURCE_NAME registered. Each further session gets a
 * page more than the default memory, for its open chunk. */
struct producer *producers_open(size_t count, size_t n_sessions);

/* Writes so many events for each session. The last chunk stays open until a flush. */
void producer_write(struct producer *producer, uint64_t n_events);
