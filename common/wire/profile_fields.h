/* Field numbers of the trace format's CPU profiles. */
#pragma once

enum {
    TW_PACKET_PERF_SAMPLE = 66,
    TW_DEFAULTS_PERF_SAMPLE = 12,
    TW_PROFILE_EXTENSION = 8400, /* ours, in several messages: see tracewire/samples.proto */
};

enum tw_sample_defaults_field {
    TW_SAMPLE_DEFAULTS_TIMEBASE = 1,
    TW_SAMPLE_DEFAULTS_FOLLOWER = 4,
};

enum tw_timebase_field {
    TW_TIMEBASE_PERIOD = 1,
    TW_TIMEBASE_FREQUENCY = 2,
    TW_TIMEBASE_TRACEPOINT = 3,
    TW_TIMEBASE_COUNTER = 4,
    TW_TIMEBASE_RAW_EVENT = 5,
    TW_TIMEBASE_NAME = 10,
};

enum tw_follower_field {
    TW_FOLLOWER_COUNTER = 1,
    TW_FOLLOWER_NAME = 4,
};

enum tw_perf_sample_field {
    TW_PERF_SAMPLE_CPU = 1,
    TW_PERF_SAMPLE_PID = 2,
    TW_PERF_SAMPLE_TID = 3,
    TW_PERF_SAMPLE_CALLSTACK_ID = 4,
    TW_PERF_SAMPLE_CPU_MODE = 5,
    TW_PERF_SAMPLE_TIMEBASE_COUNT = 6,
    TW_PERF_SAMPLE_FOLLOWER_COUNT = 7,
    TW_PERF_SAMPLE_UNWIND_ERROR = 16,
    TW_PERF_SAMPLE_RECORDS_LOST = 17,
    TW_PERF_SAMPLE_SKIP_REASON = 18,
    TW_PERF_SAMPLE_PRODUCER_EVENT = 19,
};

enum tw_cpu_mode {
    TW_CPU_MODE_KERNEL = 1,
    TW_CPU_MODE_USER = 2,
};

enum tw_unwind_error {
    TW_UNWIND_ERROR_UNKNOWN = 0,
    TW_UNWIND_ERROR_NONE = 1,
    TW_UNWIND_ERROR_MEMORY = 2,
    TW_UNWIND_ERROR_INFO = 3,
    TW_UNWIND_ERROR_UNSUPPORTED = 4,
    TW_UNWIND_ERROR_MAP = 5,
    TW_UNWIND_ERROR_TOO_DEEP = 6,
};

enum tw_skip_reason {
    TW_SKIP_UNREAD = 1, /* with SampleDetails.lost_samples: by the in-process agent */
    TW_SKIP_QUEUE_FULL = 3,
    TW_SKIP_OUT_OF_SCOPE = 4,
};

/* More tables of InternedData. */
enum tw_profile_table {
    TW_INTERNED_FUNCTION_NAME = 5,
    TW_INTERNED_FRAME = 6,
    TW_INTERNED_CALLSTACK = 7,
    TW_INTERNED_BUILD_ID = 16,
    TW_INTERNED_PATH_PART = 17,
    TW_INTERNED_MAPPING = 19,
};

enum {
    TW_CALLSTACK_FRAME_ID = 2 /* the outermost first */
};

enum tw_frame_field {
    TW_FRAME_NAME_ID = 2,
    TW_FRAME_MAPPING_ID = 3,
    TW_FRAME_PC = 4,
};

enum tw_mapping_field {
    TW_MAPPING_BUILD_ID = 2,
    TW_MAPPING_PATH_PART_ID = 7,
};
