/* Field numbers of tracewire/raw_samples.proto. */
#pragma once

enum {
    TW_PACKET_RAW_SAMPLES = 8402,
    TW_RAW_SAMPLES_VERSION = 1,
    TW_RAW_MAX_STACK_BYTES = 64 * 1024,
};

enum tw_raw_samples_field {
    TW_RAW_DESCRIPTION = 1,
    TW_RAW_MAPPING = 2,
    TW_RAW_THREAD = 3,
    TW_RAW_SAMPLE = 4,
    TW_RAW_LOST_SAMPLES = 5,
};

enum tw_raw_description_field {
    TW_RAW_DESCRIPTION_VERSION = 1,
    TW_RAW_DESCRIPTION_TRIGGER_NAME = 2,
    TW_RAW_DESCRIPTION_ASKED_HZ = 3,
    TW_RAW_DESCRIPTION_REAL_HZ = 4,
    TW_RAW_DESCRIPTION_PROCESS_NAME = 5,
};

enum tw_raw_mapping_field {
    TW_RAW_MAPPING_START = 1,
    TW_RAW_MAPPING_END = 2,
    TW_RAW_MAPPING_FILE_OFFSET = 3,
    TW_RAW_MAPPING_DEVICE = 4,
    TW_RAW_MAPPING_INODE = 5,
    TW_RAW_MAPPING_PATH = 6,
};

enum tw_raw_thread_field {
    TW_RAW_THREAD_TID = 1,
    TW_RAW_THREAD_NAME = 2,
    TW_RAW_THREAD_IS_MAIN = 3,
};

enum tw_raw_sample_field {
    TW_RAW_SAMPLE_TID = 1,
    TW_RAW_SAMPLE_WEIGHT = 2,
    TW_RAW_SAMPLE_REGISTERS = 3,
    TW_RAW_SAMPLE_STACK = 4,
    TW_RAW_SAMPLE_CPU = 5,
};
