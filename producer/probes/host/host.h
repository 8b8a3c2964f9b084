/* Runs the sources on a loop of their own, on behalf of the SDK. */
#pragma once

#include "producer/probes/host/probe.h"

/* Starts the loop's thread and registers the sources. The list ends with NULL. */
int tw_host_start(const struct tw_probe_type *const *types, struct tw_error *error);

/* After tw_shutdown(), which stops every probe. */
void tw_host_stop(void);
