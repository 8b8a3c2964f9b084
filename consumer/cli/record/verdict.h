/* What a recording that is over comes to: whether its file is kept, what the user is told, and the
 * exit status. */
#pragma once

#include "consumer/cli/record/session/recording.h"

/* These two return the exit status. The second is for --strict, after the first has succeeded. */
int tw_verdict_conclude(struct tw_recording *recording);
int tw_verdict_judge_strictly(const struct tw_recording *recording);

/* For a recording that lost its daemon: says where the rest of it is. */
void tw_verdict_point_to_catalog(const struct tw_recording *recording);

/* For a command that died of a signal with the agent in it. */
void tw_verdict_warn_of_kill(const struct tw_recording *recording);
