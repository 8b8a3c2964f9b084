/* The sampling profiler as a data source, with our config and with Perfetto's. */
#pragma once

#include "producer/probes/host/probe.h"

extern const struct tw_probe_type tw_sampler_probe, tw_perf_probe;
