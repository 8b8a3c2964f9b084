#include "tests/sdk/rig.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

struct tw_process tw_start_service(enum tw_service_make make) {
    return make == TW_OUR_SERVICE ? tw_start_daemon("") : tw_start_traced();
}

struct tw_process tw_start_stranger(void) {
    setenv("TRACEWIRE_STATE_DIR", tw_text("%s.other", getenv("TRACEWIRE_STATE_DIR")), true);
    return tw_start_daemon("");
}

void tw_stop_service(struct tw_process service) {
    tw_signal_and_wait(service, SIGTERM);
}

struct tw_process tw_start_recording(const char *flags) {
    const struct tw_process recorder = tw_spawn("exec tracewire record -o t.pftrace %s", flags);
    (void)tw_run_ok("sdk-workload await");
    return recorder;
}

void tw_await_deaths_noticed(enum tw_service_make make) {
    if (make == TW_PERFETTOS_SERVICE)
        TW_WAIT_UNTIL(!strstr(tw_run_ok("tracewire status --json"), "sdk_version"));
}

const char *tw_stop_recording(struct tw_process recorder) {
    return TW_ASSERT_STATUS(tw_signal_and_wait(recorder, SIGINT), 0).err;
}

void tw_assert_rows(const char *sql, const char *rows) {
    if (tw_has_reader())
        ck_assert_str_eq(tw_query_clean("t.pftrace", sql), rows);
}
