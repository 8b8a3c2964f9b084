#include "consumer/fleet/incident.h"

#include "common/base/clock.h"
#include "common/wire/reader.h"
#include "proto/perfetto/config/trace_config.pb.h"

enum {
    DEFAULT_INTERVAL_MS = 60000
};

bool tw_incident_begins(const tracewire_FleetOrder *standing, uint64_t last_ns,
                        const struct tw_bus_record *trigger) {
    if (trigger->address.topic == TW_TOPIC_ORDER)
        return true;
    const uint64_t interval_ms =
        standing->has_incident_interval_ms ? standing->incident_interval_ms : DEFAULT_INTERVAL_MS;
    return standing->spreads_triggers &&
           (last_ns == 0 || (trigger->fleet_ns >= last_ns &&
                             (trigger->fleet_ns - last_ns) / TW_NS_PER_MS >= interval_ms));
}

struct tw_span tw_config_recorder(struct tw_span config) {
    const struct tw_span options = tw_wire_find(config, perfetto_TraceConfig_tracewire_tag).bytes;
    return tw_wire_find(options, tracewire_SessionOptions_flight_recorder_tag).bytes;
}
