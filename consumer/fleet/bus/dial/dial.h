/* From the user's options to a libnats connection, or to the reason why there is none. */
#pragma once

#include <nats/nats.h>

#include "consumer/fleet/bus/bus.h"

/* The URLs without any password in them, for messages. */
struct tw_shown_urls {
    char text[400];
};

struct tw_shown_urls tw_show_urls(const char *urls);

/* Adds the servers, credentials and TLS to `settings`, and connects. */
int tw_dial(natsConnection **out, natsOptions *settings, const struct tw_bus_options *options,
            struct tw_error *error);
