#include "service/buffers/packet.h"

#include "common/wire/writer.h"

enum {
    PACKET_SYS_STATS = 7,
    PACKET_PROCESS_STATS = 9
};

static bool is_reserved(uint32_t field) {
    switch (field) {
    case TW_PACKET_TRUSTED_UID:
    case TW_PACKET_SEQUENCE_ID:
    case TW_PACKET_TRUSTED_PID:
    case TW_PACKET_MACHINE_ID:
    case TW_PACKET_TRACE_CONFIG:
    case TW_PACKET_TRACE_STATS:
    case TW_PACKET_SYNC_MARKER:
    case TW_PACKET_SERVICE_EVENT:
    case TW_PACKET_PROVENANCE:
    case TW_PACKET_PROTOVMS:
    /* A container could hold any of the others. */
    case TW_PACKET_DEFLATED_PACKETS:
    case TW_PACKET_ZSTD_PACKETS:
    /* Perfetto's service lets these through, though only a service writes them. */
    case TW_PACKET_TRIGGER:
    case TW_PACKET_CLONE_TRIGGER:
    case TW_PACKET_TRACE_UUID:
    case TW_PACKET_REMOTE_CLOCK_SYNC:
    case TW_PACKET_CONCURRENT_SESSION:
        return true;
    default:
        return false;
    }
}

enum tw_packet_kind tw_packet_check(struct tw_span packet) {
    uint64_t flags = 0;
    struct tw_wire_reader reader = tw_wire_reader_of(packet);
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);) {
        if (is_reserved(field.number) || field.bytes.size > TW_PADDED_MAX)
            return TW_PACKET_INVALID;
        if (field.number == TW_PACKET_SEQUENCE_FLAGS)
            flags = field.value;
    }
    if (reader.is_malformed)
        return TW_PACKET_INVALID;
    return flags == TW_SEQUENCE_NEEDS_STATE ? TW_PACKET_DEPENDENT : TW_PACKET_STANDALONE;
}

bool tw_packet_implies_boot_time(struct tw_span packet) {
    bool is_from_probe = false;
    struct tw_wire_reader reader = tw_wire_reader_of(packet);
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);) {
        if (field.number == TW_PACKET_TIMESTAMP_CLOCK_ID ||
            (field.number == TW_PACKET_SEQUENCE_FLAGS && field.value & TW_SEQUENCE_NEEDS_STATE))
            return false; /* its sequence may have a default */
        is_from_probe |= field.number == TW_PACKET_PROCESS_TREE ||
                         field.number == PACKET_SYS_STATS || field.number == PACKET_PROCESS_STATS;
    }
    return is_from_probe;
}

struct tw_trailer tw_trailer_for(const struct tw_identity *producer, uint32_t sequence_id) {
    struct tw_trailer trailer = {0};
    struct tw_bytes out = tw_bytes_fixed(trailer.bytes, sizeof trailer.bytes);
    tw_wire_put_varint(&out, TW_PACKET_SEQUENCE_ID, sequence_id);
    const size_t id_size = out.size;
    tw_wire_put_varint(&out, TW_PACKET_TRUSTED_UID, (uint64_t)(int64_t)(int32_t)producer->uid);
    if (producer->pid > 0)
        tw_wire_put_varint(&out, TW_PACKET_TRUSTED_PID, (uint64_t)producer->pid);
    if (producer->machine_id != 0)
        tw_wire_put_varint(&out, TW_PACKET_MACHINE_ID, producer->machine_id);
    trailer.size = (uint8_t)out.size;
    trailer.dependent_size = (uint8_t)(producer->has_ledger ? id_size : out.size);
    return trailer;
}
