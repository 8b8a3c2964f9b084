#include "producer/agent/sampling/packets.h"

#include "common/base/clock.h"
#include "common/wire/raw_sample_fields.h"
#include "common/wire/trace_fields.h"

/* So that a ring buffer that has wrapped can still be resolved. */
#define EPOCH_NS (2 * TW_NS_PER_S)

uint32_t tw_raw_real_hz(const struct tw_raw_writer *writer) {
    if (writer->sampled_ns == 0)
        return 0;
    return (uint32_t)((double)writer->n_samples * 1e9 / (double)writer->sampled_ns + 0.5);
}

static void put_description(const struct tw_raw_writer *writer, struct tw_packet *packet) {
    tw_packet_open(packet, TW_RAW_DESCRIPTION);
    tw_packet_varint(packet, TW_RAW_DESCRIPTION_VERSION, TW_RAW_SAMPLES_VERSION);
    tw_packet_string(packet, TW_RAW_DESCRIPTION_TRIGGER_NAME, writer->trigger->name);
    tw_packet_varint(packet, TW_RAW_DESCRIPTION_ASKED_HZ, writer->trigger->frequency_hz);
    if (writer->n_samples > 0)
        tw_packet_varint(packet, TW_RAW_DESCRIPTION_REAL_HZ, tw_raw_real_hz(writer));
    tw_packet_string(packet, TW_RAW_DESCRIPTION_PROCESS_NAME, program_invocation_name);
    tw_packet_close(packet);
}

static void put_mappings(struct tw_own_mappings *mappings, struct tw_packet *packet, bool all) {
    for (size_t i = 0; i < mappings->count; i++) {
        struct tw_own_mapping *mapping = &mappings->items[i];
        if (mapping->is_written && !all)
            continue;
        tw_packet_open(packet, TW_RAW_MAPPING);
        tw_packet_varint(packet, TW_RAW_MAPPING_START, mapping->raw.start);
        tw_packet_varint(packet, TW_RAW_MAPPING_END, mapping->raw.end);
        tw_packet_varint(packet, TW_RAW_MAPPING_FILE_OFFSET, mapping->raw.file_offset);
        tw_packet_varint(packet, TW_RAW_MAPPING_DEVICE, mapping->raw.device);
        tw_packet_varint(packet, TW_RAW_MAPPING_INODE, mapping->raw.inode);
        tw_packet_string(packet, TW_RAW_MAPPING_PATH, mapping->raw.path);
        tw_packet_close(packet);
        mapping->is_written = true;
    }
    mappings->has_unwritten = false;
}

static void put_thread(struct tw_packet *packet, struct tw_own_thread *thread, const char *name,
                       uint64_t epoch) {
    if (thread->written_epoch == epoch && strcmp(thread->written_name, name) == 0)
        return;
    thread->written_epoch = epoch;
    memcpy(thread->written_name, name, sizeof thread->written_name);
    tw_packet_open(packet, TW_RAW_THREAD);
    tw_packet_varint(packet, TW_RAW_THREAD_TID, (uint64_t)thread->tid);
    tw_packet_string(packet, TW_RAW_THREAD_NAME, name);
    tw_packet_varint(packet, TW_RAW_THREAD_IS_MAIN, thread->tid == getpid());
    tw_packet_close(packet);
}

/* Leaves the RawSamples open. */
static struct tw_packet *begin(struct tw_raw_writer *writer, uint64_t time_ns, bool describes) {
    struct tw_packet *packet = tw_packet_begin(writer->source, writer->instance);
    if (!packet)
        return NULL;
    const bool restarts = tw_packet_restarts(packet) || time_ns > writer->epoch_began_ns + EPOCH_NS;
    tw_packet_varint(packet, TW_PACKET_TIMESTAMP, time_ns);
    tw_packet_open(packet, TW_PACKET_RAW_SAMPLES);
    if (restarts) {
        writer->epoch++;
        writer->epoch_began_ns = time_ns;
    }
    if (restarts || describes)
        put_description(writer, packet);
    if (restarts || writer->mappings.has_unwritten)
        put_mappings(&writer->mappings, packet, restarts);
    return packet;
}

void tw_raw_write_sample(struct tw_raw_writer *writer, const struct tw_snapshot *snapshot,
                         struct tw_own_thread *thread) {
    const uint64_t weight_ns = snapshot->n_periods * writer->period_ns;
    writer->n_samples++;
    writer->sampled_ns += weight_ns;
    struct tw_packet *packet = begin(writer, snapshot->time_ns, false);
    if (!packet)
        return;
    put_thread(packet, thread, snapshot->thread_name, writer->epoch);
    tw_packet_open(packet, TW_RAW_SAMPLE);
    tw_packet_varint(packet, TW_RAW_SAMPLE_TID, (uint64_t)thread->tid);
    tw_packet_varint(packet, TW_RAW_SAMPLE_WEIGHT, weight_ns);
    if (tw_raw_has_stacks(writer)) {
        tw_packet_bytes(packet, TW_RAW_SAMPLE_REGISTERS, snapshot->registers,
                        sizeof snapshot->registers);
        tw_packet_bytes(packet, TW_RAW_SAMPLE_STACK, snapshot->stack, snapshot->stack_size);
    }
    if (snapshot->cpu >= 0)
        tw_packet_varint(packet, TW_RAW_SAMPLE_CPU, (uint64_t)snapshot->cpu);
    tw_packet_end(packet);
}

bool tw_raw_write_status(struct tw_raw_writer *writer, uint64_t n_lost) {
    struct tw_packet *packet = begin(writer, tw_clock_ns(CLOCK_BOOTTIME), true);
    if (!packet)
        return false;
    if (n_lost > 0)
        tw_packet_varint(packet, TW_RAW_LOST_SAMPLES, n_lost);
    return tw_packet_end(packet) == 0;
}
