#include "producer/sdk/track/preamble.h"

#include <sys/prctl.h>

#include "common/base/clock.h"
#include "common/wire/writer.h"
#include "producer/sdk/runtime.h"
#include "producer/sdk/track/names.h"
#include "proto/tracewire/summary.pb.h"

enum {
    DELTA_CLOCK = TW_CLOCK_FIRST_PRIVATE,
    TIME_BYTES = 9, /* as a padded varint */
    THREAD_NAME_LIFE_MS = 100,
};

/* Tracks are told apart within a process by the low bits of its uuid. */
uint64_t tw_preamble_counter_uuid(const struct tw_symbol *point) {
    return tw_runtime_identity()->uuid ^ point->counter_key;
}

uint64_t tw_preamble_thread_uuid(pid_t tid) {
    return tw_runtime_identity()->uuid ^ (uint64_t)tid * TW_MAX_SYMBOLS;
}

static void describe_process(struct tw_preamble *preamble) {
    const struct tw_identity *identity = tw_runtime_identity();
    char name[TW_IDENTITY_NAME_BYTES];
    preamble->names_version = tw_names_of_process(name);

    struct tw_bytes out = tw_bytes_fixed(preamble->process, sizeof preamble->process);
    const size_t track = tw_wire_begin(&out, TW_PACKET_TRACK_DESCRIPTOR);
    tw_wire_put_varint(&out, TW_TRACK_FIELD_UUID, identity->uuid);
    const size_t process = tw_wire_begin(&out, TW_TRACK_FIELD_PROCESS);
    tw_wire_put_varint(&out, TW_PROCESS_PID, (uint64_t)identity->pid);
    tw_wire_put_bytes(&out, TW_PROCESS_NAME, tw_span_of_text(name));
    tw_wire_end(&out, process);
    tw_wire_end(&out, track);
    preamble->process_size = out.size;
}

static void describe_thread(struct tw_preamble *preamble, pid_t tid) {
    const struct tw_identity *identity = tw_runtime_identity();
    char name[TW_THREAD_NAME_BYTES];
    memcpy(name, preamble->thread_name, sizeof name);
    if (!*name)
        prctl(PR_GET_NAME, name);

    struct tw_bytes out = tw_bytes_fixed(preamble->thread, sizeof preamble->thread);
    const size_t track = tw_wire_begin(&out, TW_PACKET_TRACK_DESCRIPTOR);
    tw_wire_put_varint(&out, TW_TRACK_FIELD_UUID, tw_preamble_thread_uuid(tid));
    const size_t thread = tw_wire_begin(&out, TW_TRACK_FIELD_THREAD);
    tw_wire_put_varint(&out, TW_THREAD_PID, (uint64_t)identity->pid);
    tw_wire_put_varint(&out, TW_THREAD_TID,
                       (uint64_t)(tid == identity->own_pid ? identity->pid : tid));
    tw_wire_put_bytes(&out, TW_THREAD_NAME, tw_span_of_text(name));
    tw_wire_end(&out, thread);
    tw_wire_end(&out, track);
    preamble->thread_size = out.size;
}

/* Returns where its time goes. */
static size_t put_reading(struct tw_bytes *out, uint32_t clock_id) {
    const size_t reading = tw_wire_begin(out, TW_SNAPSHOT_CLOCK);
    tw_wire_put_varint(out, TW_READING_CLOCK_ID, clock_id);
    if (clock_id == DELTA_CLOCK)
        tw_wire_put_varint(out, TW_READING_IS_INCREMENTAL, true);
    tw_wire_put_varint(out, TW_READING_TIMESTAMP, INT64_MAX);
    tw_wire_end(out, reading);
    return out->size - TIME_BYTES;
}

static void set_time(struct tw_preamble *preamble, uint64_t now_ns) {
    uint8_t *time = preamble->start + preamble->time_at[0];
    for (size_t i = 0; i < TIME_BYTES; i++, now_ns >>= 7)
        time[i] = (uint8_t)(i + 1 < TIME_BYTES ? now_ns | 0x80 : now_ns);
    memcpy(preamble->start + preamble->time_at[1], time, TIME_BYTES);
}

static void put_defaults(struct tw_bytes *out, uint64_t track_uuid) {
    const size_t defaults = tw_wire_begin(out, TW_PACKET_DEFAULTS);
    tw_wire_put_varint(out, TW_DEFAULTS_CLOCK_ID, DELTA_CLOCK);
    const size_t event = tw_wire_begin(out, TW_DEFAULTS_TRACK_EVENT);
    tw_wire_put_varint(out, TW_EVENT_TRACK_UUID, track_uuid);
    tw_wire_end(out, event);
    tw_wire_end(out, defaults);
}

static void describe_start(struct tw_preamble *preamble, pid_t tid) {
    struct tw_bytes out = tw_bytes_fixed(preamble->start, sizeof preamble->start);
    tw_wire_put_varint(&out, TW_PACKET_SEQUENCE_FLAGS, TW_SEQUENCE_STATE_CLEARED);
    const size_t snapshot = tw_wire_begin(&out, TW_PACKET_CLOCK_SNAPSHOT);
    preamble->time_at[0] = put_reading(&out, TW_CLOCK_BOOTTIME);
    preamble->time_at[1] = put_reading(&out, DELTA_CLOCK);
    tw_wire_end(&out, snapshot);
    put_defaults(&out, tw_preamble_thread_uuid(tid));
    preamble->start_size = out.size;
}

void tw_preamble_write(struct tw_preamble *preamble, struct tw_writer *writer, uint64_t now_ns,
                       uint64_t n_dropped) {
    if (now_ns >= preamble->stale_at_ns || preamble->names_version != tw_names_version()) {
        const pid_t tid = gettid();
        describe_start(preamble, tid);
        describe_process(preamble);
        describe_thread(preamble, tid);
        preamble->stale_at_ns = now_ns + THREAD_NAME_LIFE_MS * TW_NS_PER_MS;
    }
    set_time(preamble, now_ns);
    struct tw_bytes out = tw_writer_begin_packet(writer);
    tw_bytes_append(&out, preamble->start, preamble->start_size);
    if (n_dropped) {
        const size_t loss = tw_wire_begin(&out, TW_PACKET_WRITER_LOSS);
        tw_wire_put_varint(&out, tracewire_WriterLoss_dropped_events_tag, n_dropped);
        tw_wire_end(&out, loss);
    }
    tw_writer_end_packet(writer, &out);
    tw_writer_put(writer, tw_span_of(preamble->process, preamble->process_size));
    tw_writer_put(writer, tw_span_of(preamble->thread, preamble->thread_size));
}

void tw_preamble_define_counter(struct tw_writer *writer, const struct tw_symbol *point) {
    struct tw_bytes out = tw_writer_begin_packet(writer);
    tw_wire_put_varint(&out, TW_PACKET_SEQUENCE_FLAGS, TW_SEQUENCE_NEEDS_STATE);
    const size_t track = tw_wire_begin(&out, TW_PACKET_TRACK_DESCRIPTOR);
    tw_wire_put_varint(&out, TW_TRACK_FIELD_UUID, tw_preamble_counter_uuid(point));
    tw_wire_put_varint(&out, TW_TRACK_FIELD_PARENT_UUID, tw_runtime_identity()->uuid);
    tw_wire_put_bytes(&out, TW_TRACK_FIELD_NAME, point->text);
    const size_t counter = tw_wire_begin(&out, TW_TRACK_FIELD_COUNTER);
    tw_wire_put_bytes(&out, TW_COUNTER_FIELD_CATEGORY, point->category->text);
    tw_wire_end(&out, counter);
    tw_wire_end(&out, track);
    tw_writer_end_packet(writer, &out);
}

static void put_entry(struct tw_bytes *out, uint32_t table, const struct tw_symbol *symbol) {
    const size_t entry = tw_wire_begin(out, table);
    tw_wire_put_varint(out, TW_ENTRY_ID, symbol->id);
    tw_wire_put_bytes(out, TW_ENTRY_TEXT, symbol->text);
    tw_wire_end(out, entry);
}

void tw_preamble_define_name(struct tw_writer *writer, const struct tw_symbol *point,
                             bool with_category) {
    struct tw_bytes out = tw_writer_begin_packet(writer);
    tw_wire_put_varint(&out, TW_PACKET_SEQUENCE_FLAGS, TW_SEQUENCE_NEEDS_STATE);
    const size_t interned = tw_wire_begin(&out, TW_PACKET_INTERNED_DATA);
    if (with_category)
        put_entry(&out, TW_INTERNED_CATEGORY, point->category);
    put_entry(&out, TW_INTERNED_EVENT_NAME, point);
    tw_wire_end(&out, interned);
    tw_writer_end_packet(writer, &out);
}
