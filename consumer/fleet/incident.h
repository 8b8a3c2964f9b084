/* Which triggers begin an incident. Agents and operators all see the same triggers in the same
 * order with the same times, and decide with this code, so they agree with no leader. */
#pragma once

#include "consumer/fleet/bus/jetstream/record.h"

/* `last_ns` is when the standing job's latest incident began, or 0. An operator's trigger always
 * begins one; a host's that comes soon after an incident belongs to that. */
bool tw_incident_begins(const tracewire_FleetOrder *standing, uint64_t last_ns,
                        const struct tw_bus_record *trigger);

/* The SessionOptions.FlightRecorder in a TraceConfig, which says what its incidents cover. */
struct tw_span tw_config_recorder(struct tw_span config);
