/* Sends triggers to the daemon: as a producer, which anybody here may be, or else over --remote. */
#pragma once

#include "common/base/error.h"
#include "proto/span.h"

/* The names are the repeated field `number` of the encoded `message`. Returns once the daemon has
 * acted on them. */
int tw_triggers_send(struct tw_span message, uint32_t number, struct tw_error *error);
