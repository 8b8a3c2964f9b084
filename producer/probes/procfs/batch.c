#include "producer/probes/procfs/batch.h"

#include "common/base/clock.h"
#include "common/wire/trace_fields.h"

struct tw_bytes *tw_batch_begin(struct tw_batch *batch) {
    if (batch->fields.size == 0)
        batch->began_ns = tw_clock_ns(CLOCK_BOOTTIME);
    return &batch->fields;
}

static bool write_packet(const struct tw_batch *batch) {
    struct tw_packet *const packet = tw_probe_packet(batch->probe);
    if (!packet)
        return false;
    tw_packet_varint(packet, TW_PACKET_TIMESTAMP, batch->began_ns);
    if (tw_packet_restarts(packet))
        tw_packet_varint(packet, TW_PACKET_SEQUENCE_FLAGS, TW_SEQUENCE_STATE_CLEARED);
    tw_packet_bytes(packet, batch->packet_field, batch->fields.data, batch->fields.size);
    return tw_packet_end(packet) == 0;
}

bool tw_batch_send(struct tw_batch *batch) {
    if (batch->fields.size == 0 && !batch->fields.failed)
        return true;
    if (batch->end_time_field)
        tw_wire_put_varint(&batch->fields, batch->end_time_field, tw_clock_ns(CLOCK_BOOTTIME));
    if (batch->fields.failed)
        tw_probe_warn(batch->probe, "a sample was lost: the probes are out of memory; free some");
    const bool is_written = !batch->fields.failed && write_packet(batch);
    tw_bytes_clear(&batch->fields);
    return is_written;
}
