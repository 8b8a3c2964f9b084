/* Turns atrace markers into track events. */
#pragma once

#include "consumer/trace/kernel/timeline.h"
#include "consumer/trace/packets/sequence.h"

/* Makes up the marker's track. Returns 0 or -ENOMEM. */
int tw_marker_convert(struct tw_trace_model *model, const struct tw_kernel_event *marker,
                      struct tw_trace_event *event);
