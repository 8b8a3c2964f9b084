/* A config in plain words. */
#pragma once

#include "consumer/cli/config/file.h"

/* Writes to standard output. `config` is the decoded form of `encoded`. */
void tw_config_explain(const perfetto_TraceConfig *config, struct tw_span encoded);
