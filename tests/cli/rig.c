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

static struct tw_process emitters[8];
static size_t n_emitters;

struct tw_process tw_start_emitter(int n_events) {
    ck_assert_uint_lt(n_emitters, TW_COUNT(emitters));
    const struct tw_process emitter = tw_spawn("exec cli_emit %d stay", n_events);
    TW_WAIT_UNTIL(tw_has_printed(emitter, "emitted"));
    return emitters[n_emitters++] = emitter;
}

void tw_stop_emitters(void) {
    while (n_emitters > 0)
        tw_signal_and_wait(emitters[--n_emitters], SIGTERM);
}

bool tw_has_received(struct tw_process cli, size_t bytes) {
    return tw_run("find -L /proc/%d/fd -maxdepth 1 -type f -size +%zuc", cli.pid, bytes).out[0];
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

static size_t count_producers(void) {
    json_auto_t *status = tw_run_json("tracewire status --json");
    return json_array_size(json_object_get(status, "producers"));
}

void tw_await_producers(size_t count) {
    TW_WAIT_UNTIL(count_producers() == count);
}
