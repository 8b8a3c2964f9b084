/* The command or the running process that a private recording is of. */
#pragma once

#include "consumer/cli/record/session/recording.h"

/* Either puts the recording on a private service, and ends it with that process. Call them before
 * there is any thread, and after setting `needs_agent`. The command is held until the data sources
 * have started. */
int tw_recording_follow_command(struct tw_recording *recording, char *const *command);

int tw_recording_follow_process(struct tw_recording *recording, pid_t pid);

/* Lets the command run. Returns whether it does, or there is none. */
bool tw_recording_start_subject(struct tw_recording *recording);
