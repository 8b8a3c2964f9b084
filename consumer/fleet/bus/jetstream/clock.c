#include "consumer/fleet/bus/jetstream/clock.h"

#include "common/base/clock.h"
#include "common/wire/message.h"
#include "consumer/fleet/bus/jetstream/api.h"
#include "consumer/fleet/bus/jetstream/streams.h"

enum {
    N_PROBES = 8,
    N_BURSTS = 3,
};

static int probe(struct tw_bus *bus, struct tw_bus_clock *clock, struct tw_error *error) {
    const char *host = tw_bus_host(bus);
    const struct tw_bus_address address =
        tw_bus_address_of(TW_TOPIC_PROBE, host ? host : "operator", NULL);
    uint64_t best_sequence = 0;
    clock->error_ns = UINT64_MAX;
    for (int i = 0; i < N_PROBES; i++) {
        uint64_t sequence = 0;
        const uint64_t sent_ns = tw_clock_ns(CLOCK_BOOTTIME);
        const int rc = tw_bus_store(bus, &address, tw_span_of("", 0), &sequence, error);
        const uint64_t half_ns = (tw_clock_ns(CLOCK_BOOTTIME) - sent_ns + 1) / 2;
        if (rc < 0)
            return rc;
        if (half_ns < clock->error_ns) {
            clock->boot_ns = sent_ns + half_ns;
            clock->error_ns = half_ns;
            best_sequence = sequence;
        }
    }
    TW_AUTO_JSON json_t *answer = NULL;
    const int rc = tw_bus_ask(bus, "MSG.GET", TW_STREAM_CLOCK,
                              json_pack("{sI}", "seq", (json_int_t)best_sequence), &answer, error);
    clock->fleet_ns =
        tw_bus_parse_time(tw_bus_json_text(json_object_get(answer, "message"), "time"));
    return rc;
}

int tw_bus_measure_clock(struct tw_bus *bus, struct tw_bus_clock *clock, struct tw_error *error) {
    for (int i = 0; i < N_BURSTS; i++) {
        struct tw_bus_stream_state before, after;
        int rc = tw_bus_stream_state(bus, TW_STREAM_CLOCK, &before, error);
        if (rc == 0 && (rc = probe(bus, clock, error)) == 0)
            rc = tw_bus_stream_state(bus, TW_STREAM_CLOCK, &after, error);
        if (rc < 0 && rc != -ENOMSG)
            return rc;
        /* Across an election there is no telling whose stamp it was. */
        if (rc == 0 && clock->fleet_ns && strcmp(before.leader, after.leader) == 0) {
            memcpy(clock->server, after.leader, sizeof clock->server);
            return 0;
        }
    }
    return tw_error_set(error, -ETIMEDOUT,
                        "cannot measure the clock while the NATS cluster keeps changing leaders; "
                        "see the servers' logs");
}
