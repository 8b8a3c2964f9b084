/* What a config must satisfy whatever else the service is doing. Each refusal names its field. */
#pragma once

#include "service/config/plan.h"

int tw_config_check(const perfetto_TraceConfig *config, struct tw_error *error);
