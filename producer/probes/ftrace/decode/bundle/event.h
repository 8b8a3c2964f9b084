/* Writes a record as an FtraceEvent, typed or generic as its plan says. */
#pragma once

#include "producer/probes/ftrace/decode/bundle/bundle.h"

struct tw_ftrace_event_writer {
    struct tw_ftrace_bundle *bundle;
    const struct tw_ftrace_formats *formats;
    const struct tw_ftrace_addresses *addresses;
};

void tw_ftrace_event_put(const struct tw_ftrace_event_writer *writer,
                         const struct tw_ftrace_plan *plan, const struct tw_ftrace_record *record);
