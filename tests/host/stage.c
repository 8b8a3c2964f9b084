#include "tests/host/stage.h"

struct tw_stage tw_stage_open(int make) {
    struct tw_stage stage = {.make = (enum tw_service_make)make};
    /* Perfetto's service scrapes every page of a producer, stores its chunks whole, and may drop a
     * child that is gone before it could answer. */
    if (stage.make == TW_PERFETTOS_SERVICE) {
        setenv("TRACEWIRE_SHM_SIZE", "1mb", 1);
        setenv("HOST_LINGERS", "1", 1);
    }
    stage.service = tw_start_service(stage.make);
    stage.recorder = tw_start_recording(stage.make == TW_PERFETTOS_SERVICE ? "-b 320mb" : "");
    return stage;
}

struct tw_reported tw_stage_close(struct tw_stage stage) {
    tw_await_deaths_noticed(stage.make);
    tw_stop_recording(stage.recorder);
    tw_stop_service(stage.service);
    return tw_assert_sound();
}

struct tw_reported tw_assert_sound(void) {
    const struct tw_reported report = tw_run_report("t.pftrace");
    ck_assert_uint_eq(report.undecodable_events, 0);
    ck_assert_uint_eq(tw_json_number(report.json, "unmatched_ends"), 0);
    return report;
}

long tw_take_number(const char **text) {
    char *end;
    const long number = strtol(*text, &end, 10);
    ck_assert_msg(end != *text, "no number at \"%.100s\"", *text);
    *text = end;
    return number;
}

void tw_assert_flat(long growth_kib) {
    ck_assert_msg(*TW_SANITIZE || growth_kib <= 16, "the host grew by %ld KiB", growth_kib);
}
