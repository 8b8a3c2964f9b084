#include "tests/merge/hosts.h"

#include "common/wire/alignment_fields.h"
#include "common/wire/profile_fields.h"
#include "common/wire/reader.h"

enum {
    PID = 7,
    TID = 8,
    COUNTER_TRACK = 99,
    FLOW = 42,
    KERNEL_SEQUENCE = 3,
    SAMPLE_SEQUENCE = 4,
    SUSPENDED_NS = 777, /* by which MONOTONIC is behind */
    ONE_WAY_NS = 40,    /* between a relay and its host */
};

static void put(uint32_t field, uint64_t value) {
    tw_wire_put_varint(&built, field, value);
}

static void put_text(uint32_t field, const char *text) {
    tw_wire_put_bytes(&built, field, tw_span_of_text(text));
}

/* The statement that follows writes the inside of the message. */
#define AROUND(opening, id)                                                                        \
    for (size_t begun##id = (opening), done##id = 0; !done##id;                                    \
         tw_wire_end(&built, begun##id), done##id = 1)
#define AROUND_LINE(opening, line) AROUND(opening, line)
#define IN(field) AROUND_LINE(tw_wire_begin(&built, field), __LINE__)
#define PACKET(sequence) AROUND_LINE(open_packet(sequence), __LINE__)

static void put_reading(uint32_t clock, uint64_t ns) {
    IN(TW_SNAPSHOT_CLOCK) {
        put(TW_READING_CLOCK_ID, clock);
        put(TW_READING_TIMESTAMP, ns);
    }
}

/* The service says that tracing started only now, as a host does that joins a job late. */
static void put_service_packets(const struct host *host, uint64_t now_ns) {
    PACKET(TW_SERVICE_SEQUENCE_ID) {
        IN(TW_PACKET_CLOCK_SNAPSHOT) {
            put_reading(TW_CLOCK_BOOTTIME, now_ns);
            put_reading(TW_CLOCK_MONOTONIC, now_ns - SUSPENDED_NS);
            if (!host->has_no_wall_clock)
                put_reading(TW_CLOCK_REALTIME,
                            (uint64_t)(NOON_NS + host->starts_ns + host->wall_error_ns));
        }
    }
    PACKET(TW_SERVICE_SEQUENCE_ID) {
        put(TW_PACKET_TIMESTAMP, now_ns);
        IN(TW_PACKET_SERVICE_EVENT) {
            put(2, true);
        }
    }
}

static void put_sync(const struct host *host) {
    PACKET(TW_SERVICE_SEQUENCE_ID) {
        IN(TW_PACKET_REMOTE_CLOCK_SYNC) {
            for (int64_t sent_ns = 0; sent_ns <= 2 * (int64_t)ONE_WAY_NS;
                 sent_ns += 2 * (int64_t)ONE_WAY_NS) {
                IN(TW_SYNC_ENTRY) {
                    IN(TW_SYNC_CLIENT_CLOCKS) {
                        put_reading(TW_CLOCK_BOOTTIME, (uint64_t)(host->boot_ns + sent_ns));
                    }
                    IN(TW_SYNC_HOST_CLOCKS) {
                        put_reading(TW_CLOCK_BOOTTIME,
                                    (uint64_t)(host->relay_host->boot_ns + sent_ns + ONE_WAY_NS));
                    }
                }
            }
        }
    }
}

static void put_timed_event(uint32_t clock, uint64_t ns, enum tw_event_type type,
                            const char *name) {
    PACKET(TID) {
        put(TW_PACKET_TIMESTAMP, ns);
        put(TW_PACKET_TIMESTAMP_CLOCK_ID, clock);
        IN(TW_PACKET_TRACK_EVENT) {
            put(TW_EVENT_TYPE, type);
            put_text(TW_EVENT_NAME, name);
            if (type == TW_EVENT_TYPE_BEGIN)
                tw_wire_put_fixed64(&built, TW_EVENT_FLOW_ID, FLOW);
        }
    }
}

static void put_track_events(const struct host *host, uint64_t now_ns) {
    struct writer writer = {.sequence = TID, .pid = PID, .tid = TID, .now_ns = now_ns};
    restart(&writer, host->dropped_events ? TW_GAP_ANY : 0, host->dropped_events);
    put_timed_event(TW_CLOCK_BOOTTIME, now_ns + SLICE_AT, TW_EVENT_TYPE_BEGIN, "call");
    end(&writer, now_ns + SLICE_AT + 500);
    put_timed_event(TW_CLOCK_BOOTTIME, now_ns + ABSOLUTE_AT, TW_EVENT_TYPE_INSTANT, "absolute");
    put_timed_event(TW_CLOCK_MONOTONIC, now_ns + MONOTONIC_AT - SUSPENDED_NS, TW_EVENT_TYPE_INSTANT,
                    "monotonic");
    describe_track(&writer, COUNTER_TRACK, "counter");
    emit(&writer,
         (struct event){TW_EVENT_TYPE_COUNTER, now_ns + COUNTER_AT, .track = COUNTER_TRACK});
}

static void put_plain_switch(uint64_t ns, uint64_t from, uint64_t to) {
    IN(2) {
        put(1, ns);
        put(2, from);
        IN(4) {
            put(2, from);
            put(4, 1);
            put(6, to);
        }
    }
}

static void put_column(uint32_t field, uint64_t first, uint64_t second, uint64_t third) {
    uint8_t bytes[3 * TW_VARINT_MAX_BYTES];
    const uint8_t *end =
        tw_varint_write(tw_varint_write(tw_varint_write(bytes, first), second), third);
    tw_wire_put_bytes(&built, field, tw_span_of(bytes, (size_t)(end - bytes)));
}

static void put_kernel_events(uint64_t now_ns) {
    PACKET(KERNEL_SEQUENCE) {
        IN(TW_PACKET_FTRACE_EVENTS) {
            put(1, 0);
            put(9, now_ns + 1);
            put_plain_switch(now_ns + PLAIN_SWITCH_AT, 0, TID);
            put_plain_switch(now_ns + PLAIN_SWITCH_AT + 100, TID, 0);
        }
    }
    PACKET(KERNEL_SEQUENCE) {
        IN(TW_PACKET_FTRACE_EVENTS) {
            put(1, 1);
            put(9, now_ns + 1);
            IN(4) {
                put_text(5, "worker");
                put_column(1, now_ns + COMPACT_SWITCH_AT - 50, 50, 200);
                put_column(2, 1, 1, 1);
                put_column(3, 0, TID, 0);
                put_column(4, 120, 120, 120);
                put_column(6, 0, 0, 0);
            }
        }
    }
}

/* Its timestamp names no clock, which Perfetto's own alignment would pass over. */
static void put_sample(uint64_t now_ns) {
    PACKET(SAMPLE_SEQUENCE) {
        put(TW_PACKET_SEQUENCE_FLAGS, TW_SEQUENCE_STATE_CLEARED);
        IN(TW_PACKET_INTERNED_DATA) {
            IN(TW_INTERNED_MAPPING) {
                put(TW_ENTRY_ID, 1);
            }
            IN(TW_INTERNED_FRAME) {
                put(TW_ENTRY_ID, 1);
                put(TW_FRAME_MAPPING_ID, 1);
            }
            IN(TW_INTERNED_CALLSTACK) {
                put(TW_ENTRY_ID, 1);
                put(TW_CALLSTACK_FRAME_ID, 1);
            }
        }
        IN(TW_PACKET_DEFAULTS) {
            IN(TW_DEFAULTS_PERF_SAMPLE) {
                IN(TW_SAMPLE_DEFAULTS_TIMEBASE) {
                    put(TW_TIMEBASE_FREQUENCY, 100);
                    put(TW_TIMEBASE_COUNTER, 1);
                }
            }
        }
    }
    PACKET(SAMPLE_SEQUENCE) {
        put(TW_PACKET_TIMESTAMP, now_ns + SAMPLE_AT);
        IN(TW_PACKET_PERF_SAMPLE) {
            put(TW_PERF_SAMPLE_CPU, 0);
            put(TW_PERF_SAMPLE_PID, PID);
            put(TW_PERF_SAMPLE_TID, TID);
            put(TW_PERF_SAMPLE_CALLSTACK_ID, 1);
        }
    }
}

static void stamp_machine(size_t from, uint32_t machine) {
    TW_AUTO_BYTES struct tw_bytes records = {0};
    tw_bytes_append(&records, built.data + from, built.size - from);
    built.size = from;
    struct tw_wire_reader reader = tw_wire_reader_of(tw_bytes_span(&records));
    for (struct tw_wire_field record; tw_wire_next(&reader, &record);) {
        IN(TW_TRACE_PACKET) {
            tw_bytes_append(&built, record.bytes.data, record.bytes.size);
            put(TW_PACKET_MACHINE_ID, machine);
        }
    }
}

void build_host(const struct host *host) {
    const size_t from = built.size;
    const uint64_t now_ns = (uint64_t)(host->boot_ns + host->starts_ns);
    if (host->relay_id)
        put_sync(host);
    put_service_packets(host, now_ns);
    put_track_events(host, now_ns);
    put_kernel_events(now_ns);
    put_sample(now_ns);
    if (host->relay_id)
        stamp_machine(from, host->relay_id);
}

const json_t *machine_value(struct tw_reported report, size_t index, const char *key) {
    const json_t *value =
        json_object_get(json_array_get(json_object_get(report.json, "machines"), index), key);
    ck_assert_msg(value, "machine %zu has no %s", index, key);
    return value;
}
