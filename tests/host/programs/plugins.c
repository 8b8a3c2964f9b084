/* Hosts that trace and load plugins that do. */
#include "tests/host/programs/scenarios.h"

static const char *const colours[] = {"red", "green", "blue"};

/* Prints how many sockets the plugins added. */
void share_with_plugins(long unused) {
    (void)unused;
    start_tracing();
    const int n_sockets = count_sockets();
    TW_SLICE("test", "host");
    for (size_t i = 0; i < TW_COUNT(colours); i++)
        run_plugin(colours[i]);
    print_number(count_sockets() - n_sockets);
    AWAIT(access("done", F_OK) == 0);
}

/* The plugins take turns at the same address, so anything remembered by address gives a wrong name.
 * Prints by how many KiB the process grew after the first tenth. */
void reload_plugins(long n_loads) {
    start_tracing();
    long warm_kib = private_kib();
    for (long i = 0; i < n_loads; i++) {
        if (i == n_loads / 10)
            warm_kib = private_kib();
        const char *colour = colours[(size_t)i % TW_COUNT(colours)];
        unload_plugin(run_plugin(colour), colour);
    }
    print_number(private_kib() - warm_kib);
}
