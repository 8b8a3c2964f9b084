#include "consumer/merge/flows.h"

#include "common/wire/alignment_fields.h"
#include "common/wire/reader.h"
#include "common/wire/writer.h"
#include "consumer/trace/packets/flows.h"
#include "consumer/trace/scratch/database.h"

/* A machine's track has this plus its id. */
#define GROUP_UUID UINT64_C(0x7477666c00000000)

static const char schema[] = "CREATE TABLE step(flow, ts, is_last, machine, pid, tid, name)";

/* A flow's last step frees its id, so what follows is another chain. */
static const char crossing_steps[] =
    "SELECT flow, ts, is_last, machine, pid, tid, CAST('flow: ' || name AS BLOB) FROM ("
    "  SELECT *, min(machine) OVER chain != max(machine) OVER chain AS crosses FROM ("
    "    SELECT *, sum(is_last) OVER (PARTITION BY flow ORDER BY ts, rowid) - is_last AS n_ended"
    "    FROM step WHERE flow IN ("
    "      SELECT flow FROM step GROUP BY flow HAVING min(machine) != max(machine)))"
    "  WINDOW chain AS (PARTITION BY flow, n_ended))"
    "WHERE crosses";

enum column {
    FLOW,
    TIME,
    IS_LAST,
    MACHINE,
    PID,
    TID,
    NAME,
};

bool tw_flows_in_event(struct tw_span event) {
    struct tw_wire_reader fields = tw_wire_reader_of(event);
    for (struct tw_wire_field field; tw_wire_next(&fields, &field);)
        if (tw_field_names_flow(field.number))
            return true;
    return false;
}

static bool open_steps(struct tw_flows *flows) {
    return tw_database_open(&flows->steps, "", schema) == SQLITE_OK &&
           sqlite3_prepare_v2(flows->steps, "INSERT INTO step VALUES (?, ?, ?, ?, ?, ?, ?)", -1,
                              &flows->insert, NULL) == SQLITE_OK;
}

int tw_flows_note(struct tw_flows *flows, const struct tw_trace_event *event) {
    struct tw_wire_reader fields = tw_wire_reader_of(event->encoded);
    for (struct tw_wire_field field; tw_wire_next(&fields, &field);) {
        if (!tw_field_names_flow(field.number) || field.type == TW_WIRE_BYTES)
            continue;
        if (!flows->steps && !open_steps(flows))
            return -EIO;
        const int64_t values[] = {[FLOW] = (int64_t)field.value,
                                  [TIME] = (int64_t)event->time_ns,
                                  [IS_LAST] = tw_field_ends_flow(field.number),
                                  [MACHINE] = event->process->machine,
                                  [PID] = event->process->pid,
                                  [TID] = event->thread ? event->thread->tid : 0};
        for (int i = 0; i < NAME; i++)
            sqlite3_bind_int64(flows->insert, i + 1, values[i]);
        const struct tw_span name = tw_name_text(event->name);
        sqlite3_bind_blob(flows->insert, NAME + 1, name.data, (int)name.size, SQLITE_STATIC);
        if (tw_database_insert(flows->insert) != SQLITE_OK)
            return -EIO;
    }
    return 0;
}

static size_t begin_packet(uint32_t sequence, struct tw_bytes *out) {
    const size_t packet = tw_wire_begin(out, TW_TRACE_PACKET);
    tw_wire_put_varint(out, TW_PACKET_SEQUENCE_ID, sequence);
    tw_wire_put_varint(out, TW_PACKET_FLOW_MARKER, true);
    return packet;
}

static void put_argument(const char *name, int64_t value, struct tw_bytes *out) {
    const size_t argument = tw_wire_begin(out, TW_EVENT_ARGUMENT);
    tw_wire_put_bytes(out, TW_ANNOTATION_NAME, tw_span_of_text(name));
    tw_wire_put_varint(out, TW_ANNOTATION_INT, (uint64_t)value);
    tw_wire_end(out, argument);
}

int64_t tw_flows_put_marker(struct tw_flows *flows, uint32_t sequence, struct tw_bytes *out) {
    if (!flows->steps)
        return 0;
    if (!flows->crossing &&
        sqlite3_prepare_v2(flows->steps, crossing_steps, -1, &flows->crossing, NULL) != SQLITE_OK)
        return -EIO;
    sqlite3_stmt *row = flows->crossing;
    const int status = sqlite3_step(row);
    if (status != SQLITE_ROW)
        return status == SQLITE_DONE ? 0 : -EIO;

    const int64_t machine = sqlite3_column_int64(row, MACHINE);
    const size_t packet = begin_packet(sequence, out);
    tw_wire_put_varint(out, TW_PACKET_TIMESTAMP, (uint64_t)sqlite3_column_int64(row, TIME));
    const size_t event = tw_wire_begin(out, TW_PACKET_TRACK_EVENT);
    tw_wire_put_varint(out, TW_EVENT_TYPE, TW_EVENT_TYPE_INSTANT);
    tw_wire_put_varint(out, TW_EVENT_TRACK_UUID, GROUP_UUID + (uint64_t)machine);
    tw_wire_put_bytes(out, TW_EVENT_CATEGORY, tw_span_of_text("tracewire.flow"));
    const void *name = sqlite3_column_blob(row, NAME);
    tw_wire_put_bytes(out, TW_EVENT_NAME,
                      tw_span_of(name, (size_t)sqlite3_column_bytes(row, NAME)));
    put_argument("pid", sqlite3_column_int64(row, PID), out);
    put_argument("tid", sqlite3_column_int64(row, TID), out);
    tw_wire_put_fixed64(
        out, sqlite3_column_int(row, IS_LAST) ? TW_EVENT_TERMINATING_FLOW_ID : TW_EVENT_FLOW_ID,
        (uint64_t)sqlite3_column_int64(row, FLOW));
    tw_wire_end(out, event);
    tw_wire_end(out, packet);
    return machine;
}

static void describe_track(uint32_t machine, const char *name, uint32_t sequence,
                           struct tw_bytes *out) {
    const size_t packet = begin_packet(sequence, out);
    const size_t track = tw_wire_begin(out, TW_PACKET_TRACK_DESCRIPTOR);
    tw_wire_put_varint(out, TW_TRACK_FIELD_UUID, GROUP_UUID + machine);
    tw_wire_put_bytes(out, TW_TRACK_FIELD_NAME, tw_span_of_text(name));
    if (machine != 0)
        tw_wire_put_varint(out, TW_TRACK_FIELD_PARENT_UUID, GROUP_UUID);
    tw_wire_end(out, track);
    tw_wire_end(out, packet);
}

void tw_flows_put_track(uint32_t machine, const char *name, uint32_t sequence,
                        struct tw_bytes *out) {
    describe_track(0, "Flows between machines", sequence, out);
    describe_track(machine, name, sequence, out);
}

int tw_flows_explain(const struct tw_flows *flows, struct tw_error *error) {
    return tw_error_set(error, -EIO,
                        "cannot keep the flows in a temporary file: %s; set TMPDIR to a folder "
                        "with room",
                        sqlite3_errmsg(flows->steps));
}

void tw_flows_deinit(struct tw_flows *flows) {
    sqlite3_finalize(flows->insert);
    sqlite3_finalize(flows->crossing);
    sqlite3_close(flows->steps);
}
