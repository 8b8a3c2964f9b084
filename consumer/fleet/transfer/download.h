/* Fetches one host's trace from the fleet, a chunk at a time, and checks it against its manifest.
 * Repeated chunks and those of other uploads are passed over. */
#pragma once

#include "consumer/fleet/bus/jetstream/record.h"

/* Writes the trace to `fd`, which may be a pipe. Trust what was written only after a success. Fails
 * with -EBADMSG if a chunk is corrupt or missing, and -EPROTONOSUPPORT if it is from a later
 * version: both concern this host alone, and their text does not name it. Otherwise fails as the
 * bus does, or with -EREMOTEIO if `fd` cannot be written. */
int tw_download_trace(struct tw_bus *bus, const char *host, const char *capture,
                      const tracewire_FleetManifest *manifest, int fd, struct tw_error *error);
