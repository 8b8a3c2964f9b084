#include "consumer/merge/survey.h"

#include "common/wire/alignment_fields.h"
#include "common/wire/reader.h"
#include "consumer/merge/flows.h"
#include "consumer/trace/model/clocks.h"

static int keep(struct tw_bytes *kept, struct tw_span payload) {
    tw_bytes_clear(kept);
    tw_bytes_append(kept, payload.data, payload.size);
    return kept->failed ? -ENOMEM : 0;
}

static int note_snapshot(struct tw_survey *survey, struct tw_surveyed_machine *machine,
                         struct tw_span snapshot) {
    const uint32_t primary = (uint32_t)tw_wire_find(snapshot, TW_SNAPSHOT_PRIMARY_CLOCK).value;
    if (survey->trace_clock == 0 && !tw_clock_is_private(primary))
        survey->trace_clock = primary;
    const bool has_boot_clock = tw_snapshot_find(snapshot, TW_CLOCK_BOOTTIME).data;
    machine->has_boot_clock |= has_boot_clock;
    const bool is_better =
        machine->snapshot.size == 0 ||
        (has_boot_clock &&
         !tw_snapshot_find(tw_bytes_span(&machine->snapshot), TW_CLOCK_BOOTTIME).data);
    if (is_better && tw_snapshot_reading(snapshot, TW_CLOCK_REALTIME) != 0)
        return keep(&machine->snapshot, snapshot);
    return 0;
}

static int survey_packet(void *context, struct tw_span packet) {
    struct tw_survey *survey = context;
    uint32_t number = 0;
    bool has_flows = false;
    struct tw_wire_field payload = {0};
    struct tw_wire_reader fields = tw_wire_reader_of(packet);
    for (struct tw_wire_field field; tw_wire_next(&fields, &field);) {
        if (field.number == TW_PACKET_MACHINE_ID)
            number = (uint32_t)field.value;
        else if (field.number == TW_PACKET_FLOW_MARKER)
            return 0;
        else if (field.number == TW_PACKET_TRACK_EVENT)
            has_flows = !survey->has_flows && tw_flows_in_event(field.bytes);
        else if (field.number == TW_PACKET_CLOCK_SNAPSHOT ||
                 field.number == TW_PACKET_SYSTEM_INFO || field.number == TW_PACKET_ALIGNMENT ||
                 field.number == TW_PACKET_REMOTE_CLOCK_SYNC)
            payload = field;
    }
    if (fields.is_malformed)
        return -EBADMSG;
    survey->has_flows |= has_flows;
    struct tw_surveyed_machine *machine =
        tw_id_map_obtain(&survey->machines, (struct tw_id){0, number}, sizeof *machine);
    if (!machine)
        return -ENOMEM;
    switch (payload.number) {
    case TW_PACKET_CLOCK_SNAPSHOT:
        return note_snapshot(survey, machine, payload.bytes);
    case TW_PACKET_SYSTEM_INFO:
        return keep(&machine->system_info, payload.bytes);
    case TW_PACKET_ALIGNMENT:
        return keep(&machine->alignment, payload.bytes);
    case TW_PACKET_REMOTE_CLOCK_SYNC:
        return keep(&machine->sync, payload.bytes);
    default:
        return 0;
    }
}

int tw_survey_read(struct tw_survey *survey, int fd, const char *label, struct tw_error *error) {
    struct tw_trace_flaws flaws = {0};
    return tw_records_read_unpacked(fd, label, survey_packet, survey, &flaws, error);
}

void tw_survey_deinit(struct tw_survey *survey) {
    TW_ID_MAP_FOREACH(struct tw_surveyed_machine, machine, &survey->machines) {
        tw_bytes_deinit(&machine->system_info);
        tw_bytes_deinit(&machine->alignment);
        tw_bytes_deinit(&machine->sync);
        tw_bytes_deinit(&machine->snapshot);
    }
    tw_id_map_deinit(&survey->machines);
}
