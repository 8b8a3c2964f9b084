/* The data sources that read /proc and /sys. */
#pragma once

#include "producer/probes/host/probe.h"

extern const struct tw_probe_type tw_process_stats_probe, tw_sys_stats_probe, tw_system_info_probe;
