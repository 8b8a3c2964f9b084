#include "tests/hostile/rig.h"

#include "common/base/bytes.h"
#include "common/wire/reader.h"
#include "common/wire/trace_fields.h"

enum {
    COUNTER_VALUE = 30 /* of TrackEvent */
};

struct counter counter_start(unsigned batch) {
    const struct counter counter = {tw_spawn("exec hostile_count %u", batch), batch, 0};
    TW_WAIT_UNTIL(tw_has_printed(counter.process, "ready"));
    return counter;
}

void counter_advance(struct counter *counter) {
    const char *line = tw_text("at %u\n", counter->value += counter->batch);
    ck_assert_int_eq(kill(counter->process.pid, SIGUSR1), 0);
    TW_WAIT_UNTIL(tw_has_printed(counter->process, line));
}

static bool is_listed(const struct tw_bytes *ids, uint64_t id) {
    for (size_t at = 0; at < ids->size; at += sizeof id)
        if (memcmp(ids->data + at, &id, sizeof id) == 0)
            return true;
    return false;
}

struct count count_of(const char *trace, const struct counter *counter) {
    size_t size;
    const char *data = tw_read_file(trace, &size);
    TW_AUTO_FREE bool *is_seen = calloc(counter->value + 1, sizeof *is_seen);
    TW_AUTO_BYTES struct tw_bytes sequences = {0};
    struct count count = {0};
    struct tw_wire_reader reader = tw_wire_reader_of(tw_span_of(data, size));
    for (struct tw_wire_field packet; tw_wire_next(&reader, &packet);) {
        const uint64_t id = tw_wire_find(packet.bytes, TW_PACKET_SEQUENCE_ID).value;
        const pid_t pid = (pid_t)tw_wire_find(packet.bytes, TW_PACKET_TRUSTED_PID).value;
        if (pid == counter->process.pid && !is_listed(&sequences, id))
            tw_bytes_append(&sequences, &id, sizeof id);
        if (!is_listed(&sequences, id))
            continue;
        const struct tw_span event = tw_wire_find(packet.bytes, TW_PACKET_TRACK_EVENT).bytes;
        const uint64_t value = tw_wire_find(event, COUNTER_VALUE).value;
        if (pid != 0 && pid != counter->process.pid)
            ck_abort_msg("a packet of pid %d is on a sequence of the counter's", pid);
        if (!event.data)
            continue;
        if (value == 0 || value > counter->value || is_seen[value])
            ck_abort_msg("%s has a value that was not written: %zu", trace, (size_t)value);
        is_seen[value] = true;
        count.first = count.n_values++ ? TW_MIN(count.first, (unsigned)value) : (unsigned)value;
        count.last = TW_MAX(count.last, (unsigned)value);
    }
    ck_assert(!reader.is_malformed);
    ck_assert_uint_eq(count.n_values, count.n_values ? count.last - count.first + 1 : 0);
    return count;
}

const json_t *loss_of(struct tw_reported report, pid_t pid, const char *cause) {
    const json_t *losses = json_object_get(report.json, "losses");
    for (size_t i = 0; i < json_array_size(losses); i++) {
        const json_t *loss = json_array_get(losses, i);
        if (json_integer_value(json_object_get(loss, "pid")) == pid &&
            (!cause || strcmp(json_string_value(json_object_get(loss, "cause")), cause) == 0))
            return loss;
    }
    return NULL;
}

struct tw_reported assert_is_whole(const char *trace, const struct counter *counter) {
    ck_assert_uint_eq(count_of(trace, counter).n_values, counter->value);
    const struct tw_reported report = tw_run_report(trace);
    ck_assert_uint_eq(tw_reported_pid(report, counter->process.pid).events, counter->value);
    ck_assert_ptr_null(loss_of(report, counter->process.pid, NULL));
    return report;
}

void start_session(const char *config) {
    tw_write_file("config", tw_text("%s data_sources { config { name: 'track_event' } }", config));
    tw_run_ok("tracewire start s -c config");
}
