/* One session's use of linux.ftrace. */
#pragma once

#include "producer/probes/ftrace/decode/decoder.h"
#include "producer/probes/ftrace/request/request.h"
#include "producer/probes/ftrace/tracefs/cpu.h"

struct tw_ftrace_session {
    struct tw_ftrace_session *prev, *next; /* of its recorder */
    const struct tw_probe *probe;
    struct tw_ftrace_request request;
    struct tw_ftrace_recorder *recorder;
    struct tw_ftrace_decoder *decoder;

    struct tw_bytes failed_events;    /* lines: they exist, and could not be enabled */
    struct tw_cpu_counters *at_start; /* for each CPU */
    struct {
        uint64_t n_overrun, n_dropped, n_malformed_pages;
    } told; /* the losses that notices have given */
};
