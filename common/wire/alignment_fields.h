/* Field numbers of tracewire/alignment.proto, and of Perfetto's messages about machines. */
#pragma once

enum {
    TW_PACKET_ALIGNMENT = 8403,
    TW_PACKET_FLOW_MARKER = 8404, /* ours: true in the packets that a merge adds for arrows */
    TW_ALIGNMENT_CURRENT = 1,
    TW_SYSTEM_INFO_MACHINE_NAME = 17,
    TW_BUNDLE_MERGED_PREVIOUS_END = 8400, /* ours: a merge keeps fields 9 and 10 here */
};

enum tw_alignment_field {
    TW_ALIGNMENT_VERSION = 1,
    TW_ALIGNMENT_MACHINE_NAME = 2,
    TW_ALIGNMENT_MEASUREMENT = 3,
    TW_ALIGNMENT_BASIS = 4,
    /* These three are in a measurement too. */
    TW_ALIGNMENT_SHIFT = 5,
    TW_ALIGNMENT_ERROR = 6,
    TW_ALIGNMENT_REFERENCE = 7,
};

enum tw_clock_sync_field {
    TW_SYNC_ENTRY = 1,
    TW_SYNC_CLIENT_CLOCKS = 2,
    TW_SYNC_HOST_CLOCKS = 3,
};
