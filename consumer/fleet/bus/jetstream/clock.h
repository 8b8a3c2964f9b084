/* This host's CLOCK_BOOTTIME against the fleet's clock: that of the server which leads the clock
 * stream. The server stamps a probe between its sending and its acknowledgement, so half of that
 * round trip bounds the error, whatever the host's wall clock says. */
#pragma once

#include "consumer/fleet/bus/bus.h"
#include "proto/tracewire/fleet.pb.h"

struct tw_bus_clock {
    uint64_t boot_ns; /* the middle of the round trip */
    uint64_t fleet_ns;
    uint64_t error_ns;
    char server[128]; /* measurements against two servers differ by those servers' clocks */
};

/* The best of a burst of probes. For agents and operators. */
int tw_bus_measure_clock(struct tw_bus *bus, struct tw_bus_clock *clock, struct tw_error *error);

static inline uint64_t tw_bus_fleet_ns(const struct tw_bus_clock *clock, uint64_t boot_ns) {
    return clock->fleet_ns + (boot_ns - clock->boot_ns);
}
