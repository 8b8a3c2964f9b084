#include "service/output/compress.h"

#include <zlib.h>
#include <zstd.h>

#include "common/wire/trace_fields.h"
#include "common/wire/writer.h"

enum {
    DEFLATE_LEVEL = 6
};

struct tw_codec tw_codec_for(const perfetto_TraceConfig *config) {
    if (config->compression.has_zstd)
        return (struct tw_codec){TW_CODEC_ZSTD, config->compression.zstd.level};
    if (config->compression.has_deflate ||
        config->compression_type == perfetto_TraceConfig_CompressionType_COMPRESSION_TYPE_DEFLATE)
        return (struct tw_codec){TW_CODEC_DEFLATE, DEFLATE_LEVEL};
    return (struct tw_codec){TW_CODEC_NONE, 0};
}

static void append_deflated(struct tw_bytes *out, struct tw_span records, int level) {
    uLongf size = compressBound(records.size);
    uint8_t *room = tw_bytes_reserve(out, size);
    if (room && compress2(room, &size, records.data, records.size, level) == Z_OK)
        out->size += size;
    else
        out->failed = true;
}

static void append_zstd(struct tw_bytes *out, struct tw_span records, int level) {
    size_t size = ZSTD_compressBound(records.size);
    uint8_t *room = tw_bytes_reserve(out, size);
    if (room && !ZSTD_isError(size = ZSTD_compress(room, size, records.data, records.size, level)))
        out->size += size;
    else
        out->failed = true;
}

void tw_compress(struct tw_codec codec, struct tw_span records, struct tw_bytes *out) {
    const bool is_zstd = codec.kind == TW_CODEC_ZSTD;
    const size_t packet = tw_wire_begin(out, TW_TRACE_PACKET);
    const size_t content =
        tw_wire_begin(out, is_zstd ? TW_PACKET_ZSTD_PACKETS : TW_PACKET_DEFLATED_PACKETS);
    (is_zstd ? append_zstd : append_deflated)(out, records, codec.level);
    tw_wire_end(out, content);
    tw_wire_end(out, packet);
}
