/* Events from signal handlers. Most programs are interrupted three times: in a thread that has
 * traced, in one that has not, and in a forked child that has not. */
#include "tests/host/stage.h"

static const char slices_by_name[] =
    "SELECT name, count(*), count(DISTINCT track_id) FROM slice WHERE dur >= 0 GROUP BY 1";

/* Only the ledger counts these losses, and Perfetto's service does not read it. */
TW_TEST_ROWS(a_handler_that_interrupts_an_event_is_counted_and_harms_nothing, TW_N_SERVICE_MAKES) {
    const struct tw_stage stage = tw_stage_open(row);
    (void)tw_run_ok("timeout -s KILL 60 host-program interrupt-events");
    const struct tw_reported report = tw_stage_close(stage);
    ck_assert_uint_eq(report.events, 2 * (1 + 3 + 3));
    ck_assert_uint_eq(report.lost_events, row == TW_OUR_SERVICE ? 2 * 3 : 0);
    tw_assert_rows(slices_by_name, "afterwards,3,3\nbefore,1,1\ninterrupted,3,3");
}

TW_TEST_ROWS(a_handler_that_interrupts_malloc_is_recorded, TW_N_SERVICE_MAKES) {
    const struct tw_stage stage = tw_stage_open(row);
    (void)tw_run_ok("timeout -s KILL 60 host-program interrupt-malloc");
    const struct tw_reported report = tw_stage_close(stage);
    ck_assert_uint_eq(report.events, 2 * (1 + 3 + 3));
    ck_assert_uint_eq(report.lost_events, 0);
    tw_assert_rows(slices_by_name, "afterwards,3,3\nbefore,1,1\nhandler,3,3");
}

TW_TEST(a_jump_out_of_an_event_leaves_later_events_dropped_and_counted) {
    const struct tw_stage stage = tw_stage_open(TW_OUR_SERVICE);
    (void)tw_run_ok("timeout -s KILL 60 host-program jump-out-of-event");
    const struct tw_reported report = tw_stage_close(stage);
    ck_assert_uint_eq(report.events, 2);
    ck_assert_uint_eq(report.lost_events, 2 * 5);
    TW_ASSERT_CONTAINS(tw_run_ok("tracewire report t.pftrace"), "siglongjmp");
}
