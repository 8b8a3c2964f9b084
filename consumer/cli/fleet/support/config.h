/* The config that a job carries to its hosts, whose daemons own the sessions. */
#pragma once

#include "consumer/cli/config/request.h"

/* Sets the empty `encoded`, which the caller frees even after a failure. */
int tw_fleet_config_build(struct tw_bytes *encoded, const struct tw_config_request *request,
                          struct tw_error *error);
