/* The triggers that Linux does not have. The kernel cannot sample on a condition, so each has it
 * sample every switch, and discards most of those before anything is unwound. */
#pragma once

#include "producer/probes/sampler/trigger.h"

extern const struct tw_trigger_type tw_lazy_wait_trigger;
extern const struct tw_trigger_type tw_lazy_cpu_trigger;
extern const struct tw_trigger_type tw_every_thread_trigger;
