/* How a session of the catalog is worded, in the list and by itself. */
#pragma once

#include <jansson.h>

#include "proto/tracewire/catalog.pb.h"

/* Lives until the end of the full expression, and is empty if there is nothing to say. */
struct tw_entry_text {
    char text[128];
};

#define TW_WAITS_FOR_DAEMON "waits for the daemon to be started"

/* Whether it shows as interrupted only until a daemon resumes it. */
bool tw_entry_is_waiting(const tracewire_CatalogSession *session);

/* Whether it was interrupted and no trace has been stored since, so its figures may be old. */
bool tw_entry_is_outdated(const tracewire_CatalogSession *session);

struct tw_entry_text tw_entry_length(const tracewire_CatalogSession *session);

struct tw_entry_text tw_entry_losses(const tracewire_CatalogSession *session);

json_t *tw_entry_time_json(bool is_reached, int64_t ns);

json_t *tw_entry_json(const tracewire_CatalogSession *session);
