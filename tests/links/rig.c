#include "tests/links/rig.h"

#include "tests/tls/rig.h"

enum {
    EVENTS_AT_ONCE = 1000000 /* fit the emitter's shared memory, however late they are taken */
};

struct tw_far_daemon tw_start_far_daemon(enum tw_link_kind kind) {
    struct tw_far_daemon far;
    if (kind == TW_OVER_TLS) {
        const struct tw_remote_daemon daemon = tw_start_remote_daemon("");
        far.process = daemon.process;
        far.proxy = tw_proxy_to_port(daemon.port);
    } else {
        far.process = tw_start_daemon("");
        far.proxy = tw_proxy_to_socket();
    }
    far.cli = tw_text("tracewire --remote %s", far.proxy->address);
    return far;
}

void tw_emit(size_t n_events) {
    for (size_t left = n_events; left > 0; left -= TW_MIN(left, (size_t)EVENTS_AT_ONCE))
        tw_run_ok("TRACEWIRE_SHM_SIZE=%s cli_emit %zu", left > 100000 ? "64mb" : "8mb",
                  TW_MIN(left, (size_t)EVENTS_AT_ONCE));
    tw_await_producers(0);
}

unsigned tw_count_returns(const char *err) {
    unsigned count = 0;
    for (const char *at = err; (at = strstr(at, "goes on")); at++)
        count++;
    return count;
}

size_t tw_count_sessions(void) {
    json_auto_t *status = tw_run_json("tracewire status --json");
    return json_array_size(json_object_get(status, "sessions"));
}
