/* Field numbers of the trace format, for the messages that are written and read directly. */
#pragma once

/* A trace file is this field of `Trace`, repeated. */
enum {
    TW_TRACE_PACKET = 1
};

enum tw_packet_field {
    TW_PACKET_FTRACE_EVENTS = 1,
    TW_PACKET_PROCESS_TREE = 2,
    TW_PACKET_TRUSTED_UID = 3,
    TW_PACKET_CLOCK_SNAPSHOT = 6,
    TW_PACKET_TIMESTAMP = 8,
    TW_PACKET_SEQUENCE_ID = 10,
    TW_PACKET_TRACK_EVENT = 11,
    TW_PACKET_INTERNED_DATA = 12,
    TW_PACKET_SEQUENCE_FLAGS = 13,
    TW_PACKET_TRACE_CONFIG = 33,
    TW_PACKET_TRACE_STATS = 35,
    TW_PACKET_SYNC_MARKER = 36,
    TW_PACKET_STATE_CLEARED = 41,
    TW_PACKET_PREVIOUS_DROPPED = 42,
    TW_PACKET_SYSTEM_INFO = 45,
    TW_PACKET_TRIGGER = 46,
    TW_PACKET_DEFLATED_PACKETS = 50,
    TW_PACKET_TIMESTAMP_CLOCK_ID = 58,
    TW_PACKET_DEFAULTS = 59,
    TW_PACKET_TRACK_DESCRIPTOR = 60,
    TW_PACKET_SERVICE_EVENT = 69,
    TW_PACKET_TRUSTED_PID = 79,
    TW_PACKET_TRACE_UUID = 89,
    TW_PACKET_MACHINE_ID = 98,
    TW_PACKET_REMOTE_CLOCK_SYNC = 107,
    TW_PACKET_CLONE_TRIGGER = 113,
    TW_PACKET_PROVENANCE = 124,
    TW_PACKET_PROTOVMS = 125,
    TW_PACKET_ZSTD_PACKETS = 133,
    TW_PACKET_CONCURRENT_SESSION = 134,
    TW_PACKET_WRITER_LOSS = 8400,   /* ours: tracewire.WriterLoss */
    TW_PACKET_SAMPLER_SLICE = 8401, /* ours: tracewire.SamplerSlice */
};

enum tw_sequence_flag {
    TW_SEQUENCE_STATE_CLEARED = 1,
    TW_SEQUENCE_NEEDS_STATE = 2,
};

enum {
    TW_SERVICE_SEQUENCE_ID = 1
};

/* The bits of TW_PACKET_PREVIOUS_DROPPED. TW_GAP_ANY accompanies each of the others. */
enum tw_gap {
    TW_GAP_ANY = 1,
    TW_GAP_MISSING_CHUNK = 2,
    TW_GAP_CORRUPT_CHUNK = 4,
    TW_GAP_ORPHAN_FRAGMENT = 8,
    TW_GAP_INSIDE_PACKET = 16,
    TW_GAP_BROKEN_CHAIN = 32,
    TW_GAP_OVERWRITTEN = 64,
    TW_GAP_ABANDONED = 128,
    TW_GAP_MEMORY_FULL = 256,
};

enum tw_clock_id {
    TW_CLOCK_REALTIME = 1,
    TW_CLOCK_REALTIME_COARSE = 2,
    TW_CLOCK_MONOTONIC = 3,
    TW_CLOCK_MONOTONIC_COARSE = 4,
    TW_CLOCK_MONOTONIC_RAW = 5,
    TW_CLOCK_BOOTTIME = 6,
    TW_CLOCK_TSC = 9,
    TW_CLOCK_FIRST_PRIVATE = 64, /* defined by a writer, for its own sequence */
    TW_CLOCK_LAST_PRIVATE = 127,
};

enum tw_snapshot_field {
    TW_SNAPSHOT_CLOCK = 1,
    TW_SNAPSHOT_PRIMARY_CLOCK = 2
};

enum tw_reading_field {
    TW_READING_CLOCK_ID = 1,
    TW_READING_TIMESTAMP = 2,
    TW_READING_IS_INCREMENTAL = 3,
    TW_READING_UNIT_NS = 4,
};

enum tw_defaults_field {
    TW_DEFAULTS_TRACK_EVENT = 11,
    TW_DEFAULTS_CLOCK_ID = 58
};

enum tw_interned_field {
    TW_INTERNED_CATEGORY = 1,
    TW_INTERNED_EVENT_NAME = 2,
    TW_INTERNED_ARGUMENT_NAME = 3,
    TW_INTERNED_ARGUMENT_TEXT = 29,
};

enum tw_entry_field {
    TW_ENTRY_ID = 1,
    TW_ENTRY_TEXT = 2
};

enum tw_event_field {
    TW_EVENT_CATEGORY_ID = 3,
    TW_EVENT_ARGUMENT = 4,
    TW_EVENT_LEGACY = 6,
    TW_EVENT_TYPE = 9,
    TW_EVENT_NAME_ID = 10,
    TW_EVENT_TRACK_UUID = 11, /* also in the event defaults */
    TW_EVENT_CATEGORY = 22,
    TW_EVENT_NAME = 23,
    TW_EVENT_COUNTER_VALUE = 30,
    TW_EVENT_SOURCE_LOCATION = 33,
    TW_EVENT_DOUBLE_COUNTER_VALUE = 44,
    TW_EVENT_FLOW_ID = 47,
    TW_EVENT_TERMINATING_FLOW_ID = 48,
};

enum tw_event_type {
    TW_EVENT_TYPE_BEGIN = 1,
    TW_EVENT_TYPE_END = 2,
    TW_EVENT_TYPE_INSTANT = 3,
    TW_EVENT_TYPE_COUNTER = 4,
};

enum tw_annotation_field {
    TW_ANNOTATION_NAME_ID = 1,
    TW_ANNOTATION_BOOL = 2,
    TW_ANNOTATION_UINT = 3,
    TW_ANNOTATION_INT = 4,
    TW_ANNOTATION_DOUBLE = 5,
    TW_ANNOTATION_STRING = 6,
    TW_ANNOTATION_POINTER = 7,
    TW_ANNOTATION_NAME = 10,
};

/* The boolean argument on an end that was written only once its writer had room again. */
#define TW_LATE_ANNOTATION "tracewire.late"

enum tw_track_field {
    TW_TRACK_FIELD_UUID = 1,
    TW_TRACK_FIELD_NAME = 2,
    TW_TRACK_FIELD_PROCESS = 3,
    TW_TRACK_FIELD_THREAD = 4,
    TW_TRACK_FIELD_PARENT_UUID = 5,
    TW_TRACK_FIELD_COUNTER = 8,
    TW_TRACK_FIELD_STATIC_NAME = 10,
};

enum tw_process_field {
    TW_PROCESS_PID = 1,
    TW_PROCESS_CMDLINE = 2,
    TW_PROCESS_NAME = 6
};

enum tw_thread_field {
    TW_THREAD_PID = 1,
    TW_THREAD_TID = 2,
    TW_THREAD_NAME = 5
};
