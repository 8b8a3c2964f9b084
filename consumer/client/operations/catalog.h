/* The operations on the catalog. Each holds the queue, as the service takes one at a time. */
#pragma once

#include "consumer/client/operation.h"

/* Takes the error, if any, in one part of a ReadStoredTraceResponse. */
void tw_catalog_note_read_error(struct tw_operation *operation, struct tw_span reply);
