/* Reads a finished trace back, for what only the trace can tell. */
#pragma once

#include "consumer/cli/record/session/recording.h"

/* Warns of each category that was asked for by name and that nobody used. */
void tw_review_categories(struct tw_recording *recording);

/* Adds the probes' losses to the summary, and prints a profile's hottest functions. Returns whether
 * the trace was read, which it is only if there can be either. */
bool tw_review_trace(struct tw_recording *recording);
