/* The check on each packet, and its shortcut, against nanopb's reading of the same bytes. */
#include <pb_decode.h>

#include "common/wire/writer.h"
#include "service/buffers/packet.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/service/chunks.h"

/* How many fields with this number another reader finds, which must get to the end. */
static size_t count_with_nanopb(struct tw_span packet, uint32_t wanted) {
    pb_istream_t stream = pb_istream_from_buffer(packet.data, packet.size);
    size_t count = 0;
    while (stream.bytes_left > 0) {
        uint64_t tag, length;
        TW_FUZZ_CHECK(pb_decode_varint(&stream, &tag));
        count += tag >> 3 == wanted;
        if ((tag & 7) == PB_WT_STRING)
            TW_FUZZ_CHECK(pb_decode_varint(&stream, &length) && pb_read(&stream, NULL, length));
        else
            TW_FUZZ_CHECK(pb_skip_field(&stream, tag & 7));
    }
    return count;
}

/* Whatever passes must leave the trailer to be read as fields of their own. */
static void check_with_trailer(struct tw_span packet) {
    const struct tw_identity producer = {.uid = UINT32_MAX, .pid = INT32_MAX, .machine_id = 3};
    const struct tw_trailer trailer = tw_trailer_for(&producer, UINT32_MAX);
    TW_AUTO_BYTES struct tw_bytes trace = {0};
    const size_t record = tw_wire_begin(&trace, TW_TRACE_PACKET);
    tw_bytes_append(&trace, packet.data, packet.size);
    tw_bytes_append(&trace, trailer.bytes, trailer.size);
    tw_wire_end(&trace, record);
    TW_FUZZ_CHECK(check_producer_packets(tw_bytes_span(&trace)) == 1);
    const struct tw_span whole = tw_wire_find(tw_bytes_span(&trace), TW_TRACE_PACKET).bytes;
    TW_FUZZ_CHECK(count_with_nanopb(whole, TW_PACKET_TRUSTED_UID) == 1);
    TW_FUZZ_CHECK(count_with_nanopb(whole, TW_PACKET_TRUSTED_PID) == 1);
}

/* The first byte says how many at the end are the next packet's, which the shortcut may peek at. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size == 0)
        return 0;
    const size_t n_bytes = size - 1;
    const struct tw_span packet = tw_span_of(data + 1, n_bytes - TW_MIN(n_bytes, (size_t)data[0]));
    const enum tw_packet_kind kind = tw_packet_check(packet);
    if (kind != TW_PACKET_INVALID)
        check_with_trailer(packet);
    if (kind == TW_PACKET_DEPENDENT)
        TW_FUZZ_CHECK(!tw_packet_implies_boot_time(packet));
    else if (tw_packet_implies_boot_time(packet))
        TW_FUZZ_CHECK(tw_wire_find(packet, TW_PACKET_TIMESTAMP_CLOCK_ID).number == 0 ||
                      kind == TW_PACKET_INVALID);

    TW_AUTO_FREE uint8_t *padded = calloc(1, TW_MAX(n_bytes, (size_t)TW_USUAL_PACKET_PEEK_BYTES));
    TW_FUZZ_CHECK(padded);
    memcpy(padded, packet.data, n_bytes);
    if (tw_packet_is_usual(tw_span_of(padded, packet.size)))
        TW_FUZZ_CHECK(kind == TW_PACKET_DEPENDENT);
    return 0;
}

void tw_fuzz_seeds(void) {
    static const uint32_t payloads[] = {TW_PACKET_TRACK_EVENT, TW_PACKET_PROCESS_TREE,
                                        TW_PACKET_TRACE_CONFIG};
    for (size_t i = 0; i < TW_COUNT(payloads); i++) {
        TW_AUTO_BYTES struct tw_bytes seed = {0};
        tw_bytes_append(&seed, "", 1);
        tw_wire_put_varint(&seed, TW_PACKET_TIMESTAMP, 300);
        tw_wire_put_varint(&seed, TW_PACKET_SEQUENCE_FLAGS, i == 0 ? TW_SEQUENCE_NEEDS_STATE : 0);
        tw_wire_put_bytes(&seed, payloads[i], tw_span_of_text("\x48\x01"));
        tw_fuzz_add_seed(tw_bytes_span(&seed));
    }
}
