/* A traced program that does what real hosts do to a library: `host-program SCENARIO [NUMBER]`. */
#include <string.h>

#include "tests/host/programs/scenarios.h"

void start_tracing(void) {
    const struct tw_options options = {.size = sizeof options, .wait_ms = 60000};
    REQUIRE(tw_init(&options) == 0);
}

void linger_if_asked(void) {
    if (getenv("HOST_LINGERS"))
        start_tracing();
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(long number);
    } scenarios[] = {
        {"churn-threads", churn_threads},
        {"close-descriptors", close_descriptors},
        {"daemonise", daemonise},
        {"exec", exec_after_tracing},
        {"fork-containers", fork_containers},
        {"fork-under-load", fork_under_load},
        {"interrupt-events", interrupt_events},
        {"interrupt-malloc", interrupt_malloc},
        {"jump-out-of-event", jump_out_of_event},
        {"reload-plugins", reload_plugins},
        {"sessions", write_through_sessions},
        {"share-with-plugins", share_with_plugins},
        {"stall", stall_service},
        {"start-containers", start_containers},
        {"zygote", be_a_zygote},
    };
    for (size_t i = 0; argc > 1 && i < TW_COUNT(scenarios); i++) {
        if (strcmp(argv[1], scenarios[i].name) == 0) {
            scenarios[i].run(argc > 2 ? strtol(argv[2], NULL, 10) : 0);
            return 0;
        }
    }
    return 2;
}
