/* The kernel events that these triggers ask for. */
#pragma once

#include <linux/perf_event.h>

#include "producer/probes/sampler/trigger.h"

enum tw_lazy_tag {
    TW_TAG_SWITCH,
    TW_TAG_SWITCH_STATE,
    TW_TAG_TIMER,
    TW_TAG_INTERRUPT,
};

/* Needs no tracefs. A thread that leaves its CPU gives a SAMPLE and then a SWITCH, which tells a
 * wait from preemption. One that gets a CPU gives a SWITCH alone. */
static inline void tw_request_switches(struct tw_trigger *trigger) {
    const struct tw_event_request request = {
        .tag = TW_TAG_SWITCH,
        .counter = {.name = "context-switches",
                    .type = PERF_TYPE_SOFTWARE,
                    .config = PERF_COUNT_SW_CONTEXT_SWITCHES},
        .period = 1,
        .has_action = true,
        .has_switches = true,
        .needs_kernel = true,
    };
    tw_trigger_request_event(trigger, &request);
}

/* Every hit, if there is a tracefs and it has this tracepoint. */
static inline struct tw_event_request tw_optional_tracepoint(enum tw_lazy_tag tag,
                                                             const char *name) {
    return (struct tw_event_request){
        .tag = tag,
        .counter = {.name = name, .type = PERF_TYPE_TRACEPOINT, .tracepoint = name},
        .period = 1,
        .needs_kernel = true,
        .is_optional = true,
    };
}
