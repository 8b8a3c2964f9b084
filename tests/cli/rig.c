#include "tests/cli/rig.h"

#include "common/wire/reader.h"
#include "common/wire/trace_fields.h"

size_t tw_count_packets(const char *trace, uint32_t field) {
    size_t size, count = 0;
    const char *content = tw_read_file(trace, &size);
    struct tw_wire_reader reader = tw_wire_reader_of(tw_span_of(content, size));
    for (struct tw_wire_field packet; tw_wire_next(&reader, &packet);)
        count += tw_wire_find(packet.bytes, field).number != 0;
    ck_assert_msg(!reader.is_malformed, "%s has a torn packet", trace);
    return count;
}

size_t tw_count_events(const char *trace) {
    return tw_count_packets(trace, TW_PACKET_TRACK_EVENT);
}

struct tw_process tw_start_emitter(int n_events) {
    const struct tw_process emitter = tw_spawn("exec cli_emit %d stay", n_events);
    TW_WAIT_UNTIL(tw_has_printed(emitter, "emitted"));
    return emitter;
}

struct tw_process tw_start_recording(const char *flags) {
    const struct tw_process cli = tw_spawn("exec tracewire record %s", flags);
    TW_WAIT_UNTIL(tw_has_printed(cli, "Recording to"));
    return cli;
}

json_t *tw_run_json(const char *command) {
    json_error_t error;
    json_t *value = json_loads(tw_run_ok("%s", command), 0, &error);
    ck_assert_msg(value, "%s: %s", command, error.text);
    return value;
}
