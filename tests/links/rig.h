/* A daemon behind a proxy, and commands that reach it through that. */
#pragma once

#include "tests/cli/rig.h"
#include "tests/links/proxy.h"

enum tw_link_kind {
    TW_OVER_TLS,
    TW_OVER_SOCKET,
};

struct tw_far_daemon {
    struct tw_process process;
    struct tw_proxy *proxy;
    const char *cli; /* `tracewire` with the flags that lead there */
};

struct tw_far_daemon tw_start_far_daemon(enum tw_link_kind kind);

/* Writes so many events into the sessions that are recording. The daemon then has them all. */
void tw_emit(size_t n_events);

/* How often a command has got its link back. */
unsigned tw_count_returns(const char *err);

/* Those that the daemon has in memory. */
size_t tw_count_sessions(void);
