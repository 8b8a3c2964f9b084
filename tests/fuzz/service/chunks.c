#include "tests/fuzz/service/chunks.h"

#include "common/wire/writer.h"
#include "service/buffers/packet.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/service/script.h"

enum {
    TIME = TW_TAG(TW_PACKET_TIMESTAMP, TW_WIRE_VARINT),
    FLAGS = TW_TAG(TW_PACKET_SEQUENCE_FLAGS, TW_WIRE_VARINT),
    EVENT = TW_TAG(TW_PACKET_TRACK_EVENT, TW_WIRE_BYTES),
    STATE_CLEARED = 1,
    PATCH_OFFSET = 11,
};

/* Fragments, each after its length. */
#define RESTART 4, TIME, 1, FLAGS, STATE_CLEARED
#define USUAL 8, TIME, 5, FLAGS, TW_SEQUENCE_NEEDS_STATE, EVENT, 2, 0x48, 1

void put_sample_chunk(struct tw_bytes *out, uint16_t writer_id, enum sample_chunk which) {
    static const uint16_t flags[N_SAMPLE_CHUNKS] = {[SAMPLE_BEGUN] =
                                                        TW_CHUNK_TO_NEXT | TW_CHUNK_NEEDS_PATCH,
                                                    [SAMPLE_ENDED] = TW_CHUNK_FROM_PREVIOUS};
    const struct tw_chunk_header header = {which, writer_id, (uint16_t)(2 | flags[which])};
    tw_bytes_append(out, &header, sizeof header);
    if (which == SAMPLE_BEGUN)
        SCRIPT_BYTES(out, USUAL, 6, EVENT, 0, 0, 0, 0, 0x48);
    else if (which == SAMPLE_ENDED)
        SCRIPT_BYTES(out, 1, 2, USUAL);
    else
        SCRIPT_BYTES(out, RESTART, USUAL);
}

void put_sample_page(struct tw_bytes *out, uint16_t writer_id, enum sample_chunk which) {
    const struct tw_page_header header = {
        .word = TW_PAGE_ONE_CHUNK | (which == SAMPLE_OPEN ? TW_CHUNK_WRITING : TW_CHUNK_COMPLETE)};
    tw_bytes_append(out, &header, sizeof header);
    put_sample_chunk(out, writer_id, which);
}

void put_sample_patch(struct tw_bytes *out, uint16_t writer_id, uint32_t buffer_id) {
    uint8_t length[TW_PATCH_BYTES];
    tw_varint_write_padded(length, 2);
    tw_wire_put_varint(out, perfetto_ChunkToPatch_target_buffer_tag, buffer_id);
    tw_wire_put_varint(out, perfetto_ChunkToPatch_writer_id_tag, writer_id);
    tw_wire_put_varint(out, perfetto_ChunkToPatch_chunk_id_tag, SAMPLE_BEGUN);
    const size_t patch = tw_wire_begin(out, perfetto_ChunkToPatch_patches_tag);
    tw_wire_put_varint(out, perfetto_Patch_offset_tag, PATCH_OFFSET);
    tw_wire_put_bytes(out, perfetto_Patch_data_tag, tw_span_of(length, sizeof length));
    tw_wire_end(out, patch);
}

/* The trailer begins with the sequence id, and nothing before that may be the service's. */
static void check_packet(struct tw_span packet) {
    struct tw_wire_reader reader = tw_wire_reader_of(packet);
    size_t n_ids = 0;
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);) {
        n_ids += field.number == TW_PACKET_SEQUENCE_ID;
        if (field.number == TW_PACKET_TRUSTED_UID || field.number == TW_PACKET_TRUSTED_PID ||
            field.number == TW_PACKET_MACHINE_ID)
            TW_FUZZ_CHECK(n_ids == 1);
        TW_FUZZ_CHECK(
            field.number != TW_PACKET_TRACE_CONFIG && field.number != TW_PACKET_TRACE_STATS &&
            field.number != TW_PACKET_SERVICE_EVENT && field.number != TW_PACKET_DEFLATED_PACKETS &&
            field.number != TW_PACKET_ZSTD_PACKETS);
    }
    TW_FUZZ_CHECK(!reader.is_malformed && n_ids == 1);
}

size_t check_producer_packets(struct tw_span trace) {
    size_t count = 0;
    struct tw_wire_reader reader = tw_wire_reader_of(trace);
    for (struct tw_wire_field record; tw_wire_next(&reader, &record); count++) {
        TW_FUZZ_CHECK(record.number == TW_TRACE_PACKET && record.type == TW_WIRE_BYTES);
        check_packet(record.bytes);
    }
    TW_FUZZ_CHECK(!reader.is_malformed);
    return count;
}
