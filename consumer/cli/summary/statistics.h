/* A session's statistics in full, for `stats` and `sessions show`. */
#pragma once

#include <jansson.h>

#include "consumer/cli/summary/summary.h"

json_t *tw_statistics_json(const struct tw_summary *summary);

/* Writes to standard output. Returns the exit status. */
int tw_statistics_print(const struct tw_summary *summary);
