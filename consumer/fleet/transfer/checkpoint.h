/* How far an upload has got, as a file. It is rewritten in place after each acknowledgement and
 * never synced: an old one repeats chunks, and a lost or torn one begins the upload anew. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Stored as it is, so any change is a new version in checkpoint.c. */
struct tw_checkpoint {
    uint64_t upload;            /* random; marks the chunks and the manifest */
    uint64_t stream_created_ns; /* the sequences are this stream's */
    uint64_t first_sequence, last_sequence;
    uint64_t trace_bytes, stored_bytes; /* acknowledged, before and after compression */
    uint64_t n_chunks;
    uint32_t chunk_bytes; /* fixed for the upload, so that a repeat matches the original */
    uint32_t checksum;    /* of the acknowledged chunks, chained */
};

/* Whether the file holds a sound checkpoint. */
bool tw_checkpoint_load(int fd, struct tw_checkpoint *checkpoint);

/* Failure is ignored, because uploading is how a host gets its full disk back. */
void tw_checkpoint_save(int fd, const struct tw_checkpoint *checkpoint);
