/* Whoever gives the fleet orders: a connection, and the fleet's clock as seen through it. An
 * operator keeps nothing, so any machine can go on with a job that another began. */
#pragma once

#include "consumer/fleet/bus/jetstream/clock.h"
#include "consumer/fleet/bus/jetstream/record.h"

struct tw_operator {
    struct tw_bus *bus;
    struct tw_bus_clock clock;
};

#define TW_AUTO_OPERATOR TW_AUTO(tw_operator_deinit)

/* Creates the streams if there are none. Call tw_operator_deinit() even after a failure. */
int tw_operator_init(struct tw_operator *self, const struct tw_bus_options *options,
                     struct tw_error *error);

void tw_operator_deinit(struct tw_operator *self);

uint64_t tw_operator_now_ns(const struct tw_operator *self);

/* Adds the job's id and our name to the order, and publishes it. `sequence` may be NULL. */
int tw_operator_issue(struct tw_operator *self, const char *job, tracewire_FleetOrder order,
                      uint64_t *sequence, struct tw_error *error);
