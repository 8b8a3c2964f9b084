#include "consumer/fleet/transfer/chunk.h"

#include "common/base/checksum.h"

enum {
    LEVEL = 1,
    OTHER_FIELDS_BYTES = 64
};

_Static_assert(ZSTD_COMPRESSBOUND(TW_CHUNK_MAX_BYTES) + OTHER_FIELDS_BYTES <=
                   TW_BUS_MAX_RECORD_BYTES,
               "a chunk must fit a record");

void tw_chunk_codec_deinit(struct tw_chunk_codec *codec) {
    ZSTD_freeCCtx(codec->packer);
    ZSTD_freeDCtx(codec->unpacker);
    tw_bytes_deinit(&codec->output);
}

int tw_chunk_pack(struct tw_chunk_codec *codec, struct tw_span data, tracewire_FleetChunk *chunk) {
    const size_t capacity = ZSTD_compressBound(data.size);
    uint8_t *frame = tw_bytes_reserve(&codec->output, capacity);
    if (!codec->packer)
        codec->packer = ZSTD_createCCtx();
    if (!frame || !codec->packer)
        return -ENOMEM;
    const size_t size =
        ZSTD_compressCCtx(codec->packer, frame, capacity, data.data, data.size, LEVEL);
    if (ZSTD_isError(size))
        return -ENOMEM;
    TW_SET(*chunk, size, (uint32_t)data.size);
    TW_SET(*chunk, checksum, tw_checksum(data));
    chunk->zstd = tw_span_of(frame, size);
    return 0;
}

int tw_chunk_unpack(struct tw_chunk_codec *codec, const tracewire_FleetChunk *chunk,
                    struct tw_span *data) {
    if (chunk->size == 0 || chunk->size > TW_CHUNK_MAX_BYTES)
        return -EBADMSG;
    uint8_t *plain = tw_bytes_reserve(&codec->output, chunk->size);
    if (!codec->unpacker)
        codec->unpacker = ZSTD_createDCtx();
    if (!plain || !codec->unpacker)
        return -ENOMEM;
    *data = tw_span_of(plain, chunk->size);
    const size_t size = ZSTD_decompressDCtx(codec->unpacker, plain, chunk->size, chunk->zstd.data,
                                            chunk->zstd.size);
    return size == chunk->size && tw_checksum(*data) == chunk->checksum ? 0 : -EBADMSG;
}
