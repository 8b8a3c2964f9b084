/* The losses of a trace that has been read: those in its statistics, and those found by reading. */
#pragma once

#include "consumer/report/losses/losses.h"
#include "consumer/trace/reader.h"

/* For a trace whose `samples.n_raw_packets` is not 0. */
#define TW_RAW_SAMPLES_NOTICE                                                                      \
    "the in-process agent's samples are still raw, and are left out; on the machine that "         \
    "recorded them, run `tracewire-probes --resolve < THIS_TRACE > NEW_TRACE`"

/* Takes what a service wanted the user to know. The text lasts as long as the trace. */
typedef int tw_notice_handler(void *context, uint32_t machine, struct tw_span text);

/* Statistics that do not decode are counted among the trace's flaws. `on_notice` may be NULL.
 * Returns 0 or -ENOMEM. */
int tw_trace_gather_losses(struct tw_trace *trace, struct tw_losses *losses,
                           tw_notice_handler *on_notice, void *context);
