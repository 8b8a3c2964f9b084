/* Where a recording goes: the user's file, a file for each snapshot, or one that its config names.
 */
#pragma once

#include "consumer/cli/record/flags.h"
#include "consumer/cli/record/session/recording.h"

/* Once the recording has its config. A failure is worded in the recording's error. */
int tw_destination_open(struct tw_recording *recording, const struct tw_record_request *request);

/* Whoever wrote it. */
uint64_t tw_destination_size(const struct tw_recording *recording);

/* Reports the recording's error, and sets aside what had arrived. Returns TW_EXIT_FAILURE. */
int tw_destination_salvage(struct tw_recording *recording);
