#include "consumer/trace/reader.h"

#include <errno.h>

#include "common/wire/alignment_fields.h"
#include "common/wire/profile_fields.h"
#include "common/wire/raw_sample_fields.h"
#include "common/wire/reader.h"
#include "consumer/trace/packets/expect.h"
#include "proto/perfetto/trace_stats.pb.h"
#include "proto/tracewire/samples.pb.h"

enum {
    PACKET_FTRACE_STATS = 34
};

struct tw_trace_reader {
    struct tw_trace *trace;
    const struct tw_trace_visitor *visitor;
    struct tw_shared_clocks clocks;
    struct tw_kernel_reader kernel;
    struct tw_id_map sequences;
    struct tw_sequence *current; /* packets come in long runs of one sequence */
    bool is_in_container;
};

struct packet {
    uint64_t timestamp;
    uint32_t sequence_id;
    uint32_t machine;
    uint32_t flags;
    uint32_t gap;
    uint32_t clock;
    int32_t trusted_pid;
    bool has_timestamp;
    bool has_set_up; /* defaults, interned data or a writer's loss: rare, so they are found again */
    bool is_sampler_slice, is_switch;
    bool is_flow_marker; /* a merge added it for viewers */
    uint32_t payload_field;
    struct tw_span payload;
};

static inline void note_field(struct packet *packet, const struct tw_wire_field *field) {
    switch (field->number) {
    case TW_PACKET_TIMESTAMP:
        packet->has_timestamp = true;
        packet->timestamp = field->value;
        break;
    case TW_PACKET_SEQUENCE_ID:
        packet->sequence_id = (uint32_t)field->value;
        break;
    case TW_PACKET_SEQUENCE_FLAGS:
        packet->flags |= (uint32_t)field->value;
        break;
    case TW_PACKET_STATE_CLEARED:
        packet->flags |= field->value ? TW_SEQUENCE_STATE_CLEARED : 0;
        break;
    case TW_PACKET_PREVIOUS_DROPPED:
        packet->gap |= (uint32_t)field->value;
        break;
    case TW_PACKET_TIMESTAMP_CLOCK_ID:
        packet->clock = (uint32_t)field->value;
        break;
    case TW_PACKET_TRUSTED_PID:
        packet->trusted_pid = (int32_t)field->value;
        break;
    case TW_PACKET_MACHINE_ID:
        packet->machine = (uint32_t)field->value;
        break;
    case TW_PACKET_SAMPLER_SLICE:
        packet->is_sampler_slice = true;
        packet->is_switch = tw_wire_find(field->bytes, tracewire_SamplerSlice_is_switch_tag).value;
        break;
    case TW_PACKET_FLOW_MARKER:
        packet->is_flow_marker = true;
        break;
    case TW_PACKET_DEFAULTS:
    case TW_PACKET_INTERNED_DATA:
    case TW_PACKET_WRITER_LOSS:
        packet->has_set_up = true;
        break;
    case TW_PACKET_TRACK_EVENT:
    case TW_PACKET_PERF_SAMPLE:
    case TW_PACKET_RAW_SAMPLES:
    case TW_PACKET_TRACK_DESCRIPTOR:
    case TW_PACKET_CLOCK_SNAPSHOT:
    case TW_PACKET_PROCESS_TREE:
    case TW_PACKET_FTRACE_EVENTS:
    case PACKET_FTRACE_STATS:
    case TW_PACKET_TRACE_STATS:
    case TW_PACKET_SYSTEM_INFO:
    case TW_PACKET_REMOTE_CLOCK_SYNC:
    case TW_PACKET_ALIGNMENT:
    case TW_PACKET_DEFLATED_PACKETS:
    case TW_PACKET_ZSTD_PACKETS:
        packet->payload_field = field->number;
        /* By members: one wide load would stall on the two stores that just wrote them. */
        packet->payload.data = field->bytes.data;
        packet->payload.size = field->bytes.size;
        break;
    default:
        break;
    }
}

/* The whole of an event's packet, as our SDK and then the service write it. */
static inline void note_usual_fields(struct packet *packet, struct tw_wire_reader *fields) {
    uint64_t value = 0;
    packet->has_timestamp = tw_expect_varint(fields, TW_PACKET_TIMESTAMP, &packet->timestamp);
    if (tw_expect_varint(fields, TW_PACKET_SEQUENCE_FLAGS, &value))
        packet->flags = (uint32_t)value;
    if (tw_expect_bytes(fields, TW_PACKET_TRACK_EVENT, &packet->payload))
        packet->payload_field = TW_PACKET_TRACK_EVENT;
    if (tw_expect_varint(fields, TW_PACKET_SEQUENCE_ID, &value))
        packet->sequence_id = (uint32_t)value;
}

static inline struct tw_sequence *find_sequence(struct tw_trace_reader *reader,
                                                const struct packet *packet) {
    struct tw_sequence *sequence = reader->current;
    if (sequence && sequence->entry.id.number == packet->sequence_id &&
        sequence->entry.id.scope == packet->machine)
        return sequence;
    sequence = tw_id_map_obtain(
        &reader->sequences, (struct tw_id){packet->machine, packet->sequence_id}, sizeof *sequence);
    if (sequence && !sequence->machine)
        sequence->machine = tw_model_machine(&reader->trace->model, packet->machine);
    return reader->current = sequence && sequence->machine ? sequence : NULL;
}

/* Our SDK counts what it drops and keeps its slices nested. Any other gap may hide anything. */
static int note_gap(struct tw_trace_reader *reader, struct tw_sequence *sequence, uint32_t causes,
                    struct tw_span encoded) {
    const bool is_counted = (causes & ~(uint32_t)(TW_GAP_ANY | TW_GAP_MEMORY_FULL)) == 0 &&
                            tw_wire_find(encoded, TW_PACKET_WRITER_LOSS).number != 0;
    sequence->is_state_valid = false;
    reader->kernel.n_breaks += sequence->has_kernel_events;
    if (is_counted || !sequence->has_started)
        return 0;
    sequence->machine->losses.n_gaps++;
    const struct tw_trace_track *home = tw_sequence_home(sequence);
    return home && reader->visitor->on_gap ? reader->visitor->on_gap(reader->visitor->context, home)
                                           : 0;
}

static int set_up(struct tw_sequence *sequence, struct tw_trace_model *model,
                  struct tw_span encoded) {
    int rc = 0;
    struct tw_wire_reader fields = tw_wire_reader_of(encoded);
    for (struct tw_wire_field field; rc == 0 && tw_wire_next(&fields, &field);) {
        if (field.number == TW_PACKET_DEFAULTS)
            rc = tw_sequence_set_defaults(sequence, model, field.bytes);
        else if (field.number == TW_PACKET_INTERNED_DATA && sequence->is_state_valid)
            rc = tw_sequence_intern(sequence, model, field.bytes);
        else if (field.number == TW_PACKET_WRITER_LOSS)
            sequence->dropped_events +=
                tw_wire_find(field.bytes, tracewire_WriterLoss_dropped_events_tag).value;
    }
    return rc;
}

static inline int update_sequence(struct tw_trace_reader *reader, struct tw_sequence *sequence,
                                  const struct packet *packet, struct tw_span encoded) {
    const int rc = TW_UNLIKELY(packet->gap) ? note_gap(reader, sequence, packet->gap, encoded) : 0;
    sequence->has_started = true;
    if (packet->trusted_pid)
        sequence->trusted_pid = packet->trusted_pid;
    if (TW_UNLIKELY(packet->flags & TW_SEQUENCE_STATE_CLEARED))
        tw_sequence_clear_state(sequence);
    if (TW_UNLIKELY(packet->has_set_up) && rc == 0)
        return set_up(sequence, &reader->trace->model, encoded);
    return rc;
}

static inline int read_event(struct tw_trace_reader *reader, const struct tw_sequence *sequence,
                             const struct packet *packet) {
    if (TW_UNLIKELY(packet->is_sampler_slice)) {
        reader->trace->samples.n_switches += packet->is_switch;
        if (!reader->visitor->wants_viewer_events)
            return 0;
    }
    struct tw_trace_event event;
    const int rc =
        tw_sequence_decode_event(sequence, &reader->trace->model, packet->payload, &event);
    event.time_ns = packet->timestamp;
    if (TW_LIKELY(rc == TW_DECODED_EVENT))
        return packet->has_timestamp ? reader->visitor->on_event(reader->visitor->context, &event)
                                     : -EBADMSG;
    sequence->machine->losses.n_undecodable_events += rc == TW_DECODED_STATE_LOST;
    return TW_MIN(rc, 0);
}

static int read_sample(struct tw_trace_reader *reader, struct tw_sequence *sequence,
                       const struct packet *packet) {
    struct tw_trace_sample sample;
    const int rc = tw_sample_decode(&sequence->samples, &reader->trace->model, sequence->machine,
                                    packet->payload, &sample);
    sample.time_ns = packet->timestamp;
    if (rc == TW_SAMPLE_DECODED && reader->visitor->on_sample)
        return reader->visitor->on_sample(reader->visitor->context, &sample);
    sequence->machine->losses.n_undecodable_events += rc == TW_SAMPLE_STATE_LOST;
    return TW_MIN(rc, 0);
}

static int keep_stats(struct tw_trace *trace, uint32_t machine, struct tw_span encoded) {
    struct tw_trace_stats *stats =
        tw_id_map_obtain(&trace->stats, (struct tw_id){0, machine}, sizeof *stats);
    if (!stats)
        return -ENOMEM;
    const bool has_summary = tw_wire_find(encoded, perfetto_TraceStats_summary_tag).number != 0;
    if (stats->has_summary && !has_summary)
        return 0;
    stats->has_summary = has_summary;
    tw_bytes_clear(&stats->encoded);
    tw_bytes_append(&stats->encoded, encoded.data, encoded.size);
    return stats->encoded.failed ? -ENOMEM : 0;
}

static int name_machine(struct tw_trace_model *model, struct tw_trace_machine *machine,
                        struct tw_span name) {
    if (name.size > 0)
        machine->name = tw_model_name(model, name);
    return name.size == 0 || machine->name ? 0 : -ENOMEM;
}

/* A machine that has had events keeps its clock, or the slices that are open would be stretched. */
static void sync_machine(struct tw_trace_machine *machine, struct tw_span sync, uint32_t clock) {
    if (!machine->has_events && tw_alignment_of_relay(&machine->alignment, sync, clock))
        machine->to_host_ns = (uint64_t)machine->alignment.shift_ns;
}

static int read_other_payload(struct tw_trace_reader *reader, struct tw_sequence *sequence,
                              const struct packet *packet) {
    struct tw_trace *trace = reader->trace;
    switch (packet->payload_field) {
    case TW_PACKET_TRACK_DESCRIPTOR:
        return tw_sequence_describe_track(sequence, &trace->model, packet->payload);
    case TW_PACKET_CLOCK_SNAPSHOT:
        return tw_clocks_add_snapshot(&reader->clocks, &sequence->clocks, packet->machine,
                                      packet->payload);
    case TW_PACKET_PROCESS_TREE:
        if (tw_model_name_processes(&trace->model, packet->machine, packet->payload) < 0)
            return -ENOMEM;
        if (!reader->visitor->on_kernel_event)
            return 0;
        return tw_kernel_read_tree(&reader->kernel, packet->machine, packet->timestamp,
                                   packet->payload);
    case TW_PACKET_FTRACE_EVENTS:
        if (!reader->visitor->on_kernel_event)
            return 0;
        reader->kernel.n_breaks += !sequence->has_kernel_events;
        sequence->has_kernel_events = sequence->machine->has_events = true;
        return tw_kernel_read_bundle(&reader->kernel, sequence->machine, packet->payload);
    case PACKET_FTRACE_STATS:
        return tw_kernel_read_stats(&reader->kernel, sequence->machine, packet->payload);
    case TW_PACKET_PERF_SAMPLE:
        return read_sample(reader, sequence, packet);
    case TW_PACKET_RAW_SAMPLES:
        trace->samples.n_raw_packets++;
        return 0;
    case TW_PACKET_TRACE_STATS:
        return keep_stats(trace, packet->machine, packet->payload);
    case TW_PACKET_SYSTEM_INFO:
        return name_machine(&trace->model, sequence->machine, tw_machine_name_in(packet->payload));
    case TW_PACKET_REMOTE_CLOCK_SYNC:
        sync_machine(sequence->machine, packet->payload, tw_trace_clock(&reader->clocks));
        return 0;
    case TW_PACKET_ALIGNMENT:
        tw_alignment_decode(&sequence->machine->alignment, packet->payload);
        return name_machine(&trace->model, sequence->machine,
                            tw_wire_find(packet->payload, TW_ALIGNMENT_MACHINE_NAME).bytes);
    default:
        return 0;
    }
}

static inline int read_payload(struct tw_trace_reader *reader, struct tw_sequence *sequence,
                               struct packet *packet) {
    const bool is_event = packet->payload_field == TW_PACKET_TRACK_EVENT;
    /* Of its sequence's state a bundle needs only kernel symbols, which are not read here. */
    if (TW_UNLIKELY(!sequence->is_state_valid) && packet->flags & TW_SEQUENCE_NEEDS_STATE &&
        packet->payload_field != TW_PACKET_FTRACE_EVENTS &&
        packet->payload_field != TW_PACKET_RAW_SAMPLES) {
        sequence->machine->losses.n_undecodable_events +=
            is_event || packet->payload_field == TW_PACKET_PERF_SAMPLE;
        return 0;
    }
    const uint32_t clock = packet->clock ? packet->clock : sequence->default_clock;
    const bool is_clock_known =
        !packet->has_timestamp || tw_clocks_resolve(&reader->clocks, &sequence->clocks,
                                                    packet->machine, clock, &packet->timestamp);
    packet->timestamp += sequence->machine->to_host_ns;
    if (TW_UNLIKELY(!is_event))
        return read_other_payload(reader, sequence, packet);
    sequence->machine->has_events = true;
    if (TW_UNLIKELY(sequence->held_descriptor.size > 0) &&
        tw_sequence_release_descriptor(sequence, &reader->trace->model) < 0)
        return -ENOMEM;
    if (TW_LIKELY(is_clock_known))
        return read_event(reader, sequence, packet);
    sequence->machine->losses.n_undecodable_events++;
    return 0;
}

static int read_packet(void *context, struct tw_span encoded);

static int read_container(struct tw_trace_reader *reader, const struct packet *packet) {
    if (reader->is_in_container)
        return -EBADMSG;
    reader->is_in_container = true;
    const int rc = tw_records_unpack(packet->payload_field, packet->payload, read_packet, reader,
                                     &reader->trace->flaws);
    reader->is_in_container = false;
    return rc;
}

static int read_packet(void *context, struct tw_span encoded) {
    struct tw_trace_reader *reader = context;
    struct packet packet = {0};
    struct tw_wire_reader fields = tw_wire_reader_of(encoded);
    note_usual_fields(&packet, &fields);
    for (struct tw_wire_field field; tw_wire_next(&fields, &field);)
        note_field(&packet, &field);
    if (fields.is_malformed)
        return -EBADMSG;
    if (TW_UNLIKELY(packet.is_flow_marker) && !reader->visitor->wants_viewer_events)
        return 0;
    if (packet.payload_field == TW_PACKET_DEFLATED_PACKETS ||
        packet.payload_field == TW_PACKET_ZSTD_PACKETS)
        return read_container(reader, &packet);
    struct tw_sequence *sequence = find_sequence(reader, &packet);
    const int rc = sequence ? update_sequence(reader, sequence, &packet, encoded) : -ENOMEM;
    return rc < 0 ? rc : read_payload(reader, sequence, &packet);
}

/* Only now is it certain whose each sequence is: a loss can precede the descriptors. */
static int charge_drops(struct tw_trace_reader *reader, struct tw_error *error) {
    TW_ID_MAP_FOREACH(struct tw_sequence, sequence, &reader->sequences) {
        struct tw_trace_process *process = tw_sequence_process(sequence, &reader->trace->model);
        if (!process || tw_sequence_release_descriptor(sequence, &reader->trace->model) < 0)
            return tw_error_no_memory(error);
        process->dropped_events += sequence->dropped_events;
    }
    return 0;
}

struct tw_trace_reader *tw_trace_reader_new(struct tw_trace *trace,
                                            const struct tw_trace_visitor *visitor) {
    struct tw_trace_reader *reader = malloc(sizeof *reader);
    if (reader)
        *reader = (struct tw_trace_reader){.trace = trace,
                                           .visitor = visitor,
                                           .kernel = {.model = &trace->model,
                                                      .totals = &trace->kernel,
                                                      .handle = visitor->on_kernel_event,
                                                      .context = visitor->context}};
    return reader;
}

int tw_trace_reader_add(struct tw_trace_reader *reader, struct tw_span packet) {
    return read_packet(reader, packet);
}

void tw_trace_reader_free(struct tw_trace_reader *reader) {
    if (!reader)
        return;
    TW_ID_MAP_FOREACH(struct tw_sequence, sequence, &reader->sequences)
        tw_sequence_deinit(sequence);
    tw_id_map_deinit(&reader->sequences);
    tw_shared_clocks_deinit(&reader->clocks);
    tw_kernel_deinit(&reader->kernel);
    free(reader);
}

static void reader_drop(struct tw_trace_reader **slot) {
    tw_trace_reader_free(*slot);
}

int tw_trace_read(struct tw_trace *trace, int fd, const char *name,
                  const struct tw_trace_visitor *visitor, struct tw_error *error) {
    TW_AUTO(reader_drop) struct tw_trace_reader *reader = tw_trace_reader_new(trace, visitor);
    if (!reader)
        return tw_error_no_memory(error);
    const int rc = tw_records_read(fd, name, read_packet, reader, &trace->flaws, error);
    if (rc == 0 && tw_kernel_finish(&reader->kernel) < 0)
        return tw_error_no_memory(error);
    return rc < 0 ? rc : charge_drops(reader, error);
}

void tw_trace_deinit(struct tw_trace *trace) {
    TW_ID_MAP_FOREACH(struct tw_trace_stats, stats, &trace->stats)
        tw_bytes_deinit(&stats->encoded);
    tw_id_map_deinit(&trace->stats);
    tw_model_deinit(&trace->model);
}
