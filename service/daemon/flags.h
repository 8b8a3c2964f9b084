/* tracewired's command line, which includes all of traced's. */
#pragma once

#include "service/service.h"

enum {
    TW_EXIT_USAGE = 2,
    TW_KEEP_GOING = -1
};

/* The values of a flag that may be repeated. */
struct tw_addresses {
    const char *names[TW_MAX_LISTENERS];
    size_t count;
};

struct tw_flags {
    struct tw_limits limits;
    struct tw_retention retention;
    const char *config_dir, *sample; /* NULL if not given */
    bool goes_to_background;
    struct tw_endpoint producer, consumer; /* only their modes and groups */
    struct tw_addresses listen, relay;
    bool relays_on_all; /* the network addresses among the producer sockets */
    struct tw_lobby_options lobby;
};

/* Returns TW_KEEP_GOING, or the status to exit with once it has printed why. */
int tw_flags_parse(struct tw_flags *flags, int argc, char **argv);
