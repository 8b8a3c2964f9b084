/* How a stored trace is known, from before its first byte is written. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/base/error.h"

enum tw_trace_kind {
    TW_TRACE_NONE,
    TW_TRACE_FINAL,
    TW_TRACE_INTERRUPTED,
    TW_TRACE_PART,
    TW_TRACE_SNAPSHOT
};

/* A session's snapshots have one series of numbers, and its other traces another. */
struct tw_trace_label {
    uint64_t session_key, number;
    enum tw_trace_kind kind;
    char trigger[128];
};

/* Where a trace was listed, or why it was not. */
struct tw_filing {
    int64_t session_id, trace_id;
    bool is_kept; /* even if there is an error: the file is safe, and is listed when it can be */
    struct tw_error error;
};
