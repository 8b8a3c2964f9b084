/* What a config must satisfy whatever else the service is doing. Each refusal names its field. */
#pragma once

#include "service/config/plan.h"

int tw_config_check(const perfetto_TraceConfig *config, struct tw_error *error);

/* Refuses what only a session with a consumer can do. */
int tw_config_check_without_consumer(const perfetto_TraceConfig *config, struct tw_error *error);
