/* A rotated session stores its trace in the catalog, in parts, and sends its consumer nothing. */
#pragma once

#include "consumer/cli/record/session/recording.h"

/* Once it has stopped: finds its entry and, if they are wanted, joins the parts in the output.
 * Returns whether there is a point in going on. */
bool tw_recording_collect_parts(struct tw_recording *recording);
