/* Removing sessions and traces, on request and by the limits, and pinning them against the limits.
 * A row goes before its file, so that whatever is listed is there. */
#pragma once

#include "proto/tracewire/catalog.pb.h"
#include "service/catalog/db/store.h"
#include "service/catalog/entries.h"

/* Removes a bounded amount of what is beyond the limits. A daemon gives its own, which are noted in
 * the catalog; a private service goes by those. Sets `*due_ns` to the time since the epoch at which
 * there will be more to remove, or to 0 for never. */
int tw_retention_enforce(struct tw_store *store, struct tw_retention limits, int wait_ms,
                         uint64_t *due_ns, struct tw_error *error);

/* Inside the transaction that first writes to a database. */
void tw_retention_note(struct tw_store *store, struct tw_retention limits);

int tw_remove_session(struct tw_store *store, const struct tw_asker *asker, int64_t id,
                      struct tw_error *error);

int tw_pin_trace(struct tw_store *store, const struct tw_asker *asker,
                 tracewire_CatalogRequest request, struct tw_error *error);
