#include "tests/report/builder.h"

#include <stdio.h>
#include <zlib.h>
#include <zstd.h>

#include "common/base/random.h"
#include "common/wire/reader.h"

enum {
    PROCESS_UUIDS = 1 << 20,
    THREAD_UUIDS = 1 << 21,
    CONTAINER_BYTES = 4096,
};

struct tw_bytes built;

static void put(uint32_t field, uint64_t value) {
    tw_wire_put_varint(&built, field, value);
}

static void put_text(uint32_t field, const char *text) {
    tw_wire_put_bytes(&built, field, tw_span_of_text(text));
}

/* The statement that follows writes the inside of the message. */
#define NESTED(field)                                                                              \
    for (size_t begun##field = tw_wire_begin(&built, field), done##field = 0; !done##field;        \
         tw_wire_end(&built, begun##field), done##field = 1)

size_t open_packet(uint32_t sequence) {
    const size_t packet = tw_wire_begin(&built, TW_TRACE_PACKET);
    put(TW_PACKET_SEQUENCE_ID, sequence);
    return packet;
}

static void put_reading(uint32_t clock, uint64_t ns) {
    NESTED(TW_SNAPSHOT_CLOCK) {
        put(TW_READING_CLOCK_ID, clock);
        put(TW_READING_TIMESTAMP, ns);
        put(TW_READING_IS_INCREMENTAL, clock == TW_CLOCK_FIRST_PRIVATE);
    }
}

static void describe_owners(const struct writer *writer) {
    size_t packet = open_packet(writer->sequence);
    NESTED(TW_PACKET_TRACK_DESCRIPTOR) {
        put(TW_TRACK_FIELD_UUID, PROCESS_UUIDS + (uint64_t)writer->pid);
        NESTED(TW_TRACK_FIELD_PROCESS) {
            put(TW_PROCESS_PID, (uint64_t)writer->pid);
            put_text(TW_PROCESS_NAME, tw_text("process %d", writer->pid));
        }
    }
    tw_wire_end(&built, packet);
    packet = open_packet(writer->sequence);
    NESTED(TW_PACKET_TRACK_DESCRIPTOR) {
        put(TW_TRACK_FIELD_UUID, THREAD_UUIDS + (uint64_t)writer->tid);
        NESTED(TW_TRACK_FIELD_THREAD) {
            put(TW_THREAD_PID, (uint64_t)writer->pid);
            put(TW_THREAD_TID, (uint64_t)writer->tid);
            put_text(TW_THREAD_NAME, tw_text("thread %d", writer->tid));
        }
    }
    tw_wire_end(&built, packet);
}

void restart(struct writer *writer, uint32_t gap, uint64_t dropped_events) {
    writer->n_names = 0;
    const size_t packet = open_packet(writer->sequence);
    put(TW_PACKET_SEQUENCE_FLAGS, TW_SEQUENCE_STATE_CLEARED);
    if (gap)
        put(TW_PACKET_PREVIOUS_DROPPED, gap);
    if (dropped_events) {
        NESTED(TW_PACKET_WRITER_LOSS) {
            put(1, dropped_events);
        }
    }
    NESTED(TW_PACKET_CLOCK_SNAPSHOT) {
        put_reading(TW_CLOCK_BOOTTIME, writer->now_ns);
        put_reading(TW_CLOCK_FIRST_PRIVATE, writer->now_ns);
    }
    NESTED(TW_PACKET_DEFAULTS) {
        put(TW_DEFAULTS_CLOCK_ID, TW_CLOCK_FIRST_PRIVATE);
        NESTED(TW_DEFAULTS_TRACK_EVENT) {
            put(TW_EVENT_TRACK_UUID, THREAD_UUIDS + (uint64_t)writer->tid);
        }
    }
    tw_wire_end(&built, packet);
    describe_owners(writer);
}

struct writer start_writer(int pid, int tid) {
    struct writer writer = {.sequence = (uint32_t)tid, .pid = pid, .tid = tid};
    restart(&writer, 0, 0);
    return writer;
}

void lose_state(const struct writer *writer) {
    const size_t packet = open_packet(writer->sequence);
    put(TW_PACKET_PREVIOUS_DROPPED, TW_GAP_ANY | TW_GAP_OVERWRITTEN);
    tw_wire_end(&built, packet);
}

void describe_track(const struct writer *writer, uint64_t uuid, const char *name) {
    const size_t packet = open_packet(writer->sequence);
    NESTED(TW_PACKET_TRACK_DESCRIPTOR) {
        put(TW_TRACK_FIELD_UUID, uuid);
        put(TW_TRACK_FIELD_PARENT_UUID, PROCESS_UUIDS + (uint64_t)writer->pid);
        put_text(TW_TRACK_FIELD_NAME, name);
        if (strcmp(name, "counter") == 0)
            put_text(TW_TRACK_FIELD_COUNTER, "");
    }
    tw_wire_end(&built, packet);
}

static uint64_t intern(struct writer *writer, const char *name) {
    for (size_t i = 0; i < writer->n_names; i++)
        if (strcmp(writer->names[i], name) == 0)
            return i + 1;
    ck_assert_uint_lt(writer->n_names, TW_COUNT(writer->names));
    writer->names[writer->n_names++] = name;
    NESTED(TW_PACKET_INTERNED_DATA) {
        NESTED(TW_INTERNED_EVENT_NAME) {
            put(TW_ENTRY_ID, writer->n_names);
            put_text(TW_ENTRY_TEXT, name);
        }
    }
    return writer->n_names;
}

static void put_time(struct writer *writer, uint64_t at_ns) {
    if (at_ns < writer->now_ns) {
        put(TW_PACKET_TIMESTAMP, at_ns);
        put(TW_PACKET_TIMESTAMP_CLOCK_ID, TW_CLOCK_BOOTTIME);
    } else {
        put(TW_PACKET_TIMESTAMP, at_ns - writer->now_ns);
        writer->now_ns = at_ns;
    }
}

static void put_legacy(const struct event *event) {
    enum {
        PHASE = 2,
        DURATION_US = 3,
        UNSCOPED_ID = 6
    };
    put_text(TW_EVENT_CATEGORY, "legacy");
    NESTED(TW_EVENT_LEGACY) {
        put(PHASE, (uint64_t)event->phase);
        put(event->legacy_id ? UNSCOPED_ID : DURATION_US, event->legacy_id + event->duration_us);
    }
}

void emit(struct writer *writer, struct event event) {
    const size_t packet = open_packet(writer->sequence);
    put(TW_PACKET_SEQUENCE_FLAGS, TW_SEQUENCE_NEEDS_STATE);
    put_time(writer, event.at_ns);
    const uint64_t name_id = event.name ? intern(writer, event.name) : 0;
    NESTED(TW_PACKET_TRACK_EVENT) {
        if (event.phase)
            put_legacy(&event);
        else
            put(TW_EVENT_TYPE, event.type);
        if (name_id)
            put(TW_EVENT_NAME_ID, name_id);
        for (size_t i = 0; i < TW_COUNT(event.categories) && event.categories[i]; i++)
            put_text(TW_EVENT_CATEGORY, event.categories[i]);
        if (event.track)
            put(TW_EVENT_TRACK_UUID, event.track);
        if (event.type == TW_EVENT_TYPE_COUNTER)
            put(TW_EVENT_COUNTER_VALUE, event.at_ns);
        if (event.is_late) {
            NESTED(TW_EVENT_ARGUMENT) {
                put_text(TW_ANNOTATION_NAME, TW_LATE_ANNOTATION);
                put(TW_ANNOTATION_BOOL, true);
            }
        }
    }
    tw_wire_end(&built, packet);
}

void begin(struct writer *writer, uint64_t at_ns, const char *name) {
    emit(writer, (struct event){TW_EVENT_TYPE_BEGIN, at_ns, .name = name});
}

void end(struct writer *writer, uint64_t at_ns) {
    emit(writer, (struct event){TW_EVENT_TYPE_END, .at_ns = at_ns});
}

void slice(struct writer *writer, uint64_t at_ns, uint64_t duration_ns, const char *name) {
    begin(writer, at_ns, name);
    end(writer, at_ns + duration_ns);
}

static void emit_random_event(uint64_t *random, struct writer *writer, size_t *depth) {
    static const char *const names[][2] = {{"a", "b"}, {"c", "d"}, {"e", "f"}, {"g", "h"}};
    const uint64_t at_ns = writer->now_ns + 1 + tw_random_below(random, 5000);
    const uint64_t choice = tw_random_below(random, 10);
    if (choice == 0)
        emit(writer, (struct event){TW_EVENT_TYPE_INSTANT, at_ns, .name = "tick"});
    else if (choice == 1)
        emit(writer, (struct event){TW_EVENT_TYPE_COUNTER, at_ns, .track = 1});
    else if (*depth == 0 || (choice < 6 && *depth < TW_COUNT(names)))
        begin(writer, at_ns, names[(*depth)++][choice % 2]);
    else {
        end(writer, at_ns);
        --*depth;
    }
}

void build_random_trace(uint64_t *random, unsigned n_events) {
    struct writer writers[4];
    size_t depths[TW_COUNT(writers)] = {0};
    for (int i = 0; i < (int)TW_COUNT(writers); i++)
        writers[i] = start_writer(10 + i / 2, 100 + i);
    describe_track(&writers[0], 1, "counter");
    for (unsigned i = 0; i < n_events; i++) {
        const size_t chosen = (size_t)tw_random_below(random, TW_COUNT(writers));
        if (tw_random_below(random, 100) == 0)
            restart(&writers[chosen], 0, 0);
        emit_random_event(random, &writers[chosen], &depths[chosen]);
    }
}

static void put_container(enum tw_packet_field field, const uint8_t *records, size_t size) {
    uint8_t packed[4 * CONTAINER_BYTES];
    uLongf packed_size = sizeof packed;
    if (field == TW_PACKET_ZSTD_PACKETS)
        packed_size = ZSTD_compress(packed, sizeof packed, records, size, 1);
    else
        ck_assert_int_eq(compress(packed, &packed_size, records, size), Z_OK);
    ck_assert_uint_le(packed_size, sizeof packed);
    NESTED(TW_TRACE_PACKET) {
        tw_wire_put_bytes(&built, field, tw_span_of(packed, packed_size));
    }
}

void compress_built(enum tw_packet_field field) {
    TW_AUTO_BYTES struct tw_bytes plain = built;
    built = (struct tw_bytes){0};
    struct tw_wire_reader reader = tw_wire_reader_of(tw_bytes_span(&plain));
    const uint8_t *start = reader.at;
    for (struct tw_wire_field record; tw_wire_next(&reader, &record);) {
        if (reader.at - start >= CONTAINER_BYTES || reader.at == reader.end) {
            put_container(field, start, (size_t)(reader.at - start));
            start = reader.at;
        }
    }
}

void save(size_t size) {
    FILE *file = fopen("trace", "w");
    ck_assert(file && !built.failed);
    ck_assert_uint_eq(fwrite(built.data, 1, size, file), size);
    ck_assert_int_eq(fclose(file), 0);
}

void save_as(const char *path) {
    save(built.size);
    ck_assert_int_eq(rename("trace", path), 0);
    tw_bytes_clear(&built);
}

struct tw_reported report_built(void) {
    save(built.size);
    return tw_run_report("trace");
}

struct tw_reported report_with(const char *flags) {
    static json_t *kept;
    if (!kept)
        kept = json_array();
    json_t *json = json_loads(tw_run_ok("tracewire report trace --json %s", flags), 0, NULL);
    ck_assert_int_eq(json_array_append_new(kept, json), 0);
    return (struct tw_reported){.events = tw_json_number(json, "events"), .json = json};
}
