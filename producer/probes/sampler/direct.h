/* The timer, counter and event triggers: the kernel decides when, and every sample is kept. */
#pragma once

#include "producer/probes/sampler/trigger.h"

extern const struct tw_trigger_type tw_direct_trigger;
