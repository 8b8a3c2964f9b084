/* What a session asks of the kernel: its FtraceConfig, checked against the events that exist. */
#pragma once

#include "producer/probes/ftrace/request/selection.h"
#include "producer/probes/host/probe.h"

struct tw_ftrace_request {
    struct tw_event_selection selection;
    struct tw_bytes unknown_events; /* lines */
    struct tw_bytes syscalls;       /* of uint32_t; empty for all */

    uint32_t buffer_kib; /* for each CPU */
    uint32_t drain_period_ms, drain_percent;

    struct tw_bytes print_filter;
    bool compact_sched, disable_generic_events, symbolize_ksyms;

    /* These hold for a whole instance. */
    struct tw_bytes tids;     /* of int32_t; empty for all */
    struct tw_bytes cpu_mask; /* text */
    bool uses_raw_clock;
};

/* Warns the session of each part that will not be honoured, and fails if no event is left. */
int tw_ftrace_request_init(struct tw_ftrace_request *request, const struct tw_probe *probe,
                           const struct tw_tracefs *tracefs, struct tw_error *error);

/* Also after a failure. */
void tw_ftrace_request_deinit(struct tw_ftrace_request *request);

static inline bool tw_ftrace_request_can_share(const struct tw_ftrace_request *request) {
    return !request->tids.size && !request->cpu_mask.size && !request->uses_raw_clock;
}
