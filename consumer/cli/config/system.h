/* The data sources that GROUP/EVENT operands, --system and --sample stand for. */
#pragma once

#include "consumer/cli/config/request.h"

static inline bool tw_request_wants_kernel(const struct tw_config_request *request) {
    return request->wants_system || request->ftrace_events.size > 0;
}

static inline bool tw_request_wants_probes(const struct tw_config_request *request) {
    return tw_request_wants_kernel(request) || tw_request_wants_samples(request);
}

/* Appends them to a TraceConfig, with what names their processes. Statistics that `base` asks for
 * stay as it has them. */
void tw_config_put_system(struct tw_bytes *out, struct tw_span base,
                          const struct tw_config_request *request);
