/* linux.ftrace: the kernel's trace events. */
#pragma once

#include "producer/probes/host/probe.h"

extern const struct tw_probe_type tw_ftrace_probe;
