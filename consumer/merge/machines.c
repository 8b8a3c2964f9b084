#include "consumer/merge/machines.h"

#include <inttypes.h>

#include "common/base/random.h"
#include "common/wire/alignment_fields.h"
#include "common/wire/reader.h"
#include "common/wire/writer.h"
#include "consumer/trace/model/clocks.h"

enum {
    SAME_BOOT_NS = 10000, /* two snapshots of one boot differ by the time it takes to read clocks */
};

static struct tw_surveyed_machine *host_of(const struct tw_survey *survey) {
    return tw_id_map_find(&survey->machines, (struct tw_id){0, 0});
}

static uint32_t base_clock(const struct tw_surveyed_machine *found) {
    return found->rewrite.stand_in ? found->rewrite.stand_in : TW_CLOCK_BOOTTIME;
}

/* ---- Names ---- */

static void suggest_name(const struct tw_surveyed_machine *found,
                         const struct tw_merge_input *input, struct tw_bytes *out) {
    const bool is_host = found->entry.id.number == 0;
    struct tw_span name = tw_span_of_text(is_host ? input->machine_name : NULL);
    if (name.size == 0)
        name = tw_wire_find(tw_bytes_span(&found->alignment), TW_ALIGNMENT_MACHINE_NAME).bytes;
    if (name.size == 0)
        name = tw_machine_name_in(tw_bytes_span(&found->system_info));
    if (name.size > 0)
        tw_bytes_printf(out, "%.*s", TW_SPAN_FORMAT(name));
    else if (is_host)
        tw_bytes_printf(out, "%s", input->label);
    else
        tw_bytes_printf(out, "%s/%" PRIu64,
                        input->machine_name ? input->machine_name : input->label,
                        found->entry.id.number);
}

/* A name that is taken gets the machine's id. NULL when memory is short. */
static char *take_name(struct tw_merge_machines *machines, struct tw_bytes *name, uint32_t id) {
    for (;;) {
        const size_t n_taken = HASH_COUNT(machines->names.names);
        const struct tw_trace_name *entry = tw_model_name(&machines->names, tw_bytes_span(name));
        if (!entry || name->failed)
            return NULL;
        if (entry->index == n_taken)
            return tw_span_to_text(entry->text);
        tw_bytes_printf(name, "#%" PRIu32, id);
    }
}

/* ---- Clocks ---- */

static bool align_by_relay(struct tw_alignment *alignment, const struct tw_surveyed_machine *found,
                           const struct tw_merged_machine *host) {
    if (!host || !tw_alignment_of_relay(alignment, tw_bytes_span(&found->sync), base_clock(found)))
        return false;
    alignment->shift_ns =
        (int64_t)((uint64_t)alignment->shift_ns + (uint64_t)host->alignment.shift_ns);
    const bool is_measured = host->alignment.basis == TW_ALIGNED_MEASURED;
    if (is_measured) {
        alignment->basis = TW_ALIGNED_MEASURED;
        alignment->error_ns += host->alignment.error_ns;
    }
    tw_alignment_set_reference(
        alignment, tw_span_of_text(is_measured ? host->alignment.reference : host->name));
    return true;
}

/* Traces of one boot get one shift, so that they line up to the nanosecond. */
static bool align_by_wall_clock(struct tw_alignment *alignment,
                                const struct tw_surveyed_machine *found,
                                const struct tw_merge_machines *machines) {
    const struct tw_span snapshot = tw_bytes_span(&found->snapshot);
    const struct tw_span base = tw_snapshot_find(snapshot, base_clock(found));
    if (!base.data)
        return false;
    const uint64_t shift_ns =
        tw_snapshot_reading(snapshot, TW_CLOCK_REALTIME) - tw_reading_ns(base);
    *alignment = (struct tw_alignment){TW_ALIGNED_WALL_CLOCK, .shift_ns = (int64_t)shift_ns};
    for (size_t i = 0; i < machines->count; i++) {
        const struct tw_alignment *other = &machines->items[i].alignment;
        if (other->basis == TW_ALIGNED_WALL_CLOCK &&
            (uint64_t)other->shift_ns - shift_ns + SAME_BOOT_NS <= 2 * (uint64_t)SAME_BOOT_NS) {
            *alignment = *other;
            break;
        }
    }
    return true;
}

static void align(struct tw_merge_machines *machines, struct tw_surveyed_machine *found,
                  const struct tw_merged_machine *host, struct tw_alignment *alignment) {
    const struct tw_span said = tw_bytes_span(&found->alignment);
    const bool is_merged = tw_alignment_decode(alignment, said);
    if (!is_merged && !tw_alignment_measure(alignment, said, machines->reference) &&
        !align_by_relay(alignment, found, host) && !align_by_wall_clock(alignment, found, machines))
        *alignment = (struct tw_alignment){
            TW_ALIGNED_NOT, .shift_ns = machines->count ? machines->items->alignment.shift_ns : 0};
    found->rewrite.shift_ns = is_merged ? 0 : (uint64_t)alignment->shift_ns;
    if (alignment->basis == TW_ALIGNED_MEASURED && !machines->reference[0])
        memcpy(machines->reference, alignment->reference, sizeof machines->reference);
}

static int admit(struct tw_merge_machines *machines, const struct tw_survey *survey,
                 struct tw_surveyed_machine *found, const struct tw_merge_input *input) {
    if (!TW_ARRAY_REACH(machines->items, machines->capacity, machines->count))
        return -ENOMEM;
    struct tw_merged_machine *machine = &machines->items[machines->count];
    machine->id = (uint32_t)machines->count + 1;
    TW_AUTO_BYTES struct tw_bytes name = {0};
    suggest_name(found, input, &name);
    machine->name = take_name(machines, &name, machine->id);
    if (!machine->name)
        return -ENOMEM;

    const struct tw_surveyed_machine *host = host_of(survey);
    if (found == host && input->n_measurements > 0) {
        tw_bytes_clear(&found->alignment);
        tw_alignment_put_measurements(&found->alignment, input->measurements,
                                      input->n_measurements);
    }
    uint64_t seed = machine->id;
    found->rewrite.salt = tw_random_next(&seed);
    found->rewrite.stand_in = found->has_boot_clock ? 0 : survey->trace_clock;
    align(machines, found, host && found != host ? &machines->items[host->index] : NULL,
          &machine->alignment);
    found->index = machines->count++;
    return found->alignment.failed ? -ENOMEM : 0;
}

/* The host goes first, since the machines that were relayed to it are aligned through it. */
int tw_merge_machines_admit(struct tw_merge_machines *machines, struct tw_survey *survey,
                            const struct tw_merge_input *input) {
    struct tw_surveyed_machine *host = host_of(survey);
    int rc = host ? admit(machines, survey, host, input) : 0;
    TW_ID_MAP_FOREACH(struct tw_surveyed_machine, found, &survey->machines)
        if (found != host && rc == 0)
            rc = admit(machines, survey, found, input);
    return rc;
}

/* ---- Introductions ---- */

static void put_record(struct tw_bytes *out, uint32_t machine, uint32_t field,
                       struct tw_bytes *payload) {
    const size_t begun = tw_wire_begin(out, TW_TRACE_PACKET);
    tw_wire_put_varint(out, TW_PACKET_MACHINE_ID, machine);
    tw_wire_put_varint(out, TW_PACKET_SEQUENCE_ID, TW_SERVICE_SEQUENCE_ID);
    tw_wire_put_bytes(out, field, tw_bytes_span(payload));
    tw_wire_end(out, begun);
    out->failed |= payload->failed;
    tw_bytes_clear(payload);
}

/* One round that takes no time, which tells Perfetto that the machine's clock is the trace's. */
static void put_null_sync(struct tw_bytes *out) {
    for (int i = 0; i < 2; i++) {
        const size_t entry = tw_wire_begin(out, TW_SYNC_ENTRY);
        for (uint32_t side = TW_SYNC_CLIENT_CLOCKS; side <= TW_SYNC_HOST_CLOCKS; side++) {
            const size_t snapshot = tw_wire_begin(out, side);
            const size_t reading = tw_wire_begin(out, TW_SNAPSHOT_CLOCK);
            tw_wire_put_varint(out, TW_READING_CLOCK_ID, TW_CLOCK_BOOTTIME);
            tw_wire_put_varint(out, TW_READING_TIMESTAMP, 1);
            tw_wire_end(out, reading);
            tw_wire_end(out, snapshot);
        }
        tw_wire_end(out, entry);
    }
}

static void put_all_but_the_name(struct tw_bytes *out, struct tw_span system_info) {
    struct tw_wire_reader reader = tw_wire_reader_of(system_info);
    const uint8_t *start = reader.at;
    for (struct tw_wire_field field; tw_wire_next(&reader, &field); start = reader.at)
        if (field.number != TW_SYSTEM_INFO_MACHINE_NAME)
            tw_bytes_append(out, start, (size_t)(reader.at - start));
}

void tw_merge_machine_introduce(const struct tw_merged_machine *machine, struct tw_span system_info,
                                struct tw_bytes *out) {
    TW_AUTO_BYTES struct tw_bytes payload = {0};
    put_all_but_the_name(&payload, system_info);
    tw_wire_put_bytes(&payload, TW_SYSTEM_INFO_MACHINE_NAME, tw_span_of_text(machine->name));
    put_record(out, machine->id, TW_PACKET_SYSTEM_INFO, &payload);
    put_null_sync(&payload);
    put_record(out, machine->id, TW_PACKET_REMOTE_CLOCK_SYNC, &payload);
    tw_alignment_put_outcome(&payload, &machine->alignment);
    tw_wire_put_bytes(&payload, TW_ALIGNMENT_MACHINE_NAME, tw_span_of_text(machine->name));
    put_record(out, machine->id, TW_PACKET_ALIGNMENT, &payload);
}

void tw_merge_machines_deinit(struct tw_merge_machines *machines) {
    for (size_t i = 0; i < machines->count; i++)
        free(machines->items[i].name);
    free(machines->items);
    tw_model_deinit(&machines->names);
}
