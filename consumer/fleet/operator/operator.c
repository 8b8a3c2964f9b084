#include "consumer/fleet/operator/operator.h"

#include <pwd.h>
#include <stdio.h>
#include <sys/utsname.h>

#include "common/base/clock.h"
#include "consumer/fleet/bus/jetstream/streams.h"

int tw_operator_init(struct tw_operator *self, const struct tw_bus_options *options,
                     struct tw_error *error) {
    if (tw_bus_connect(&self->bus, options, error) < 0 ||
        tw_bus_ensure_streams(self->bus, NULL, error) < 0)
        return error->code;
    return tw_bus_measure_clock(self->bus, &self->clock, error);
}

void tw_operator_deinit(struct tw_operator *self) {
    tw_bus_free(self->bus);
}

uint64_t tw_operator_now_ns(const struct tw_operator *self) {
    return tw_bus_fleet_ns(&self->clock, tw_clock_ns(CLOCK_BOOTTIME));
}

int tw_operator_issue(struct tw_operator *self, const char *job, tracewire_FleetOrder order,
                      uint64_t *sequence, struct tw_error *error) {
    const struct passwd *user = getpwuid(getuid());
    struct utsname machine;
    uname(&machine);
    char issuer[160];
    snprintf(issuer, sizeof issuer, "%.64s@%s", user ? user->pw_name : "", machine.nodename);
    order.has_kind = true;
    order.job = tw_span_of_text(job);
    order.issued_by = tw_span_of_text(issuer);
    return tw_bus_publish(self->bus, tw_bus_address_of(TW_TOPIC_ORDER, NULL, job),
                          TW_MESSAGE(tracewire_FleetOrder, &order), sequence, error);
}
