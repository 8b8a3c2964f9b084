/* Turns a batch of trace records into one record that holds them compressed. Any thread. */
#pragma once

#include "common/base/bytes.h"
#include "proto/perfetto/config/trace_config.pb.h"

struct tw_codec {
    enum {
        TW_CODEC_NONE,
        TW_CODEC_DEFLATE,
        TW_CODEC_ZSTD
    } kind;
    int level;
};

struct tw_codec tw_codec_for(const perfetto_TraceConfig *config);

/* Appends to `out`, and fails it if memory is short. */
void tw_compress(struct tw_codec codec, struct tw_span records, struct tw_bytes *out);
