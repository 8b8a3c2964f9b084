/* A piece of a trace as it travels: one zstd frame, with the size and checksum of what it holds. */
#pragma once

#include <zstd.h>

#include "consumer/fleet/bus/jetstream/record.h"

enum {
    TW_CHUNK_MAX_BYTES = 1000 * 1024 /* which fits a record even if it does not compress */
};

/* Start from all zeros. Each call reuses the storage. */
struct tw_chunk_codec {
    ZSTD_CCtx *packer;
    ZSTD_DCtx *unpacker;
    struct tw_bytes output;
};

void tw_chunk_codec_deinit(struct tw_chunk_codec *codec);

/* Sets the chunk's size, checksum and frame. Fails only with -ENOMEM. */
int tw_chunk_pack(struct tw_chunk_codec *codec, struct tw_span data, tracewire_FleetChunk *chunk);

/* Fails with -EBADMSG or -ENOMEM. */
int tw_chunk_unpack(struct tw_chunk_codec *codec, const tracewire_FleetChunk *chunk,
                    struct tw_span *data);

/* A manifest's checksum starts at 0 and takes in that of each chunk in turn. */
static inline uint32_t tw_chunk_chain(uint32_t so_far, uint32_t checksum) {
    return (so_far ^ checksum) * UINT32_C(0x9e3779b1) + 1;
}
