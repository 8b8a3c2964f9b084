/* A host that does not link the SDK, so that closing a plugin also closes the SDK's last handle.
 * It then does everything that would run the SDK's code: ends a thread that traced, forks, and
 * stays while the service talks to it. */
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/host/programs/probe.h"

static void use_plugin(void) {
    unload_plugin(run_plugin("red"), "red");
}

static void *use_plugin_and_exit(void *unused) {
    use_plugin();
    return unused;
}

int main(void) {
    REQUIRE(!dlsym(RTLD_DEFAULT, "tw_init"));
    pthread_join(start_thread(use_plugin_and_exit, NULL), NULL);
    run_in_child(use_plugin);
    use_plugin();
    puts("unloaded");
    fflush(stdout);
    AWAIT(access("done", F_OK) == 0);
    return 0;
}
