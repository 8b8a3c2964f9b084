/* The fields of a TrackEvent that make it a step of a flow. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/wire/trace_fields.h"

/* Varints, which older writers use in place of the fixed64 fields. */
enum {
    TW_EVENT_OLD_FLOW_ID = 36,
    TW_EVENT_OLD_TERMINATING_FLOW_ID = 42,
};

static inline bool tw_field_ends_flow(uint32_t number) {
    return number == TW_EVENT_TERMINATING_FLOW_ID || number == TW_EVENT_OLD_TERMINATING_FLOW_ID;
}

static inline bool tw_field_names_flow(uint32_t number) {
    return number == TW_EVENT_FLOW_ID || number == TW_EVENT_OLD_FLOW_ID ||
           tw_field_ends_flow(number);
}
