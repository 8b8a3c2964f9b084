/* Sends a trace from the local catalog to the fleet: chunks in order, each acknowledged before the
 * next is sent, and then a manifest. The catalog is the spool, and a small file remembers how far
 * the upload has got. These calls block, and make their own connection to the daemon. */
#pragma once

#include "consumer/fleet/bus/jetstream/record.h"

/* Called after each chunk, and ten times a second while the cap holds one back. Returns false to
 * give up. */
typedef bool tw_upload_progress_fn(void *context, uint64_t uploaded_bytes);

struct tw_upload {
    const char *daemon_address;   /* NULL for the usual one */
    int64_t session_id, trace_id; /* as for tw_consumer_read_stored_trace() */
    const char *host, *capture;
    const char *checkpoint_path;        /* this upload's alone; losing it only repeats chunks */
    uint64_t max_bytes_per_s;           /* after compression; 0 for no cap */
    tracewire_FleetManifest notes;      /* its job, clocks, labels and detail */
    tw_upload_progress_fn *on_progress; /* may be NULL */
    void *context;
};

/* Pins the trace and sends what is left of it. Returns 0 once the manifest is acknowledged, and
 * sets `*trace_bytes`. It can be repeated after a failure, a crash or a success. Fails as the bus
 * does, or with:
 *
 *   -ECONNREFUSED  the daemon cannot be reached, went away, or cannot read the trace just now
 *   -ECANCELED     `on_progress` gave up
 *   -ESTALE        chunks were lost on the servers, twice over
 *   -ENODATA       the catalog no longer has the trace intact, so there is no use in trying again
 */
int tw_upload_send(struct tw_bus *bus, const struct tw_upload *upload, uint64_t *trace_bytes,
                   struct tw_error *error);

/* Leaves the trace to the catalog's retention, and deletes the checkpoint. For an upload that is
 * confirmed or given up. It can be repeated. Fails with -ECONNREFUSED if the daemon cannot be
 * reached or cannot write its catalog. */
int tw_upload_release(const struct tw_upload *upload, struct tw_error *error);
