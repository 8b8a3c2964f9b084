/* A link that fails on purpose: a proxy in processes of its own, which end with the test. */
#pragma once

#include <stdatomic.h>

#include "tests/support/test.h"

/* In memory that the test shares with the proxy, and may change at any time. */
struct tw_proxy {
    const char *address; /* for --remote */

    /* Until `n_faults` have happened, each connection fails once the daemon has sent this much. */
    atomic_size_t bytes_per_fault;
    atomic_uint n_faults, n_happened;
    atomic_uint n_freezes; /* the first faults leave both ends open; the rest are cuts */
    atomic_bool flips;     /* a fault is one wrong bit instead */

    atomic_bool is_down;        /* cuts every connection, old or new */
    atomic_bool is_stalled;     /* passes nothing for now */
    atomic_size_t bytes_passed; /* from the daemon */
};

/* From a free port of 127.0.0.1 to that one. */
struct tw_proxy *tw_proxy_to_port(uint16_t port);

/* From a socket in the test's folder to the daemon's consumer socket, as ssh or adb would be. */
struct tw_proxy *tw_proxy_to_socket(void);

void tw_proxy_plan_faults(struct tw_proxy *proxy, unsigned n_faults, size_t bytes_per_fault);
