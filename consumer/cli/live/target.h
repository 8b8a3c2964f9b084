/* The running session that a command names, and a connection to its daemon. */
#pragma once

#include "consumer/cli/daemon/service.h"

#define TW_ABOUT_NAME "NAME is its unique_session_name, or the id that 'tracewire status' shows."
#define TW_NAME_A_SESSION "name a session; 'tracewire status' lists them"

struct tw_target {
    struct tw_consumer *consumer;
    struct tw_consumer_target which;
    struct tw_bytes state; /* the ServiceState in which it was found */
    uint64_t age_ms;
};

/* Starts from all zeros, and borrows `name`. Says what is wrong, and returns the exit status. */
int tw_target_find(struct tw_target *target, const char *name);

void tw_target_deinit(struct tw_target *target);
