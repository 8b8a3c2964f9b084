/* Chunks for seeds, and what must hold of the packets that come of any chunk. */
#pragma once

#include "common/base/bytes.h"
#include "common/shm/layout.h"

/* One writer's chunks, by id. */
enum sample_chunk {
    SAMPLE_WHOLE, /* two packets */
    SAMPLE_BEGUN, /* one, and the start of another, which needs a patch */
    SAMPLE_ENDED, /* the end of that, and one more */
    SAMPLE_OPEN,  /* one, and a second that is still being written */
    N_SAMPLE_CHUNKS,
};

enum {
    N_SAMPLE_PACKETS = 6
};

void put_sample_chunk(struct tw_bytes *out, uint16_t writer_id, enum sample_chunk which);

/* The same, after the header of a page that holds nothing else. */
void put_sample_page(struct tw_bytes *out, uint16_t writer_id, enum sample_chunk which);

/* The fields of the ChunkToPatch that SAMPLE_BEGUN waits for. */
void put_sample_patch(struct tw_bytes *out, uint16_t writer_id, uint32_t buffer_id);

/* Requires well-formed trace records in which no producer has spoken for the service. Returns how
 * many there are. */
size_t check_producer_packets(struct tw_span trace);
