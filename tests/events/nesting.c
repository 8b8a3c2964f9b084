/* Slices of one thread, nested at random, some of which are too large to write. */
#include <string.h>
#include <tracewire-consumer.h>
#include <tracewire.h>

#include "common/base/random.h"
#include "tests/support/report.h"

enum {
    MAX_RUNS = 32 /* of dropped begins, that a thread remembers */
};

static char too_large[9000];
static uint64_t n_kept, n_dropped;

static void start_recording(void) {
    memset(too_large, 'x', sizeof too_large - 1);
    ck_assert_int_eq(tw_consumer_record_self("t.pftrace", NULL, NULL, 0), 0);
}

static void begin(bool is_dropped) {
    TW_BEGIN("test", "slice", TW_STR("text", is_dropped ? too_large : ""));
    ++*(is_dropped ? &n_dropped : &n_kept);
}

static struct tw_reported finish_recording(void) {
    ck_assert_int_eq(tw_consumer_stop_self(NULL, 0), 0);
    const struct tw_reported report = tw_run_report("t.pftrace");
    ck_assert_uint_eq(report.events + report.lost_events, 2 * (n_kept + n_dropped));
    ck_assert_uint_eq(tw_reported_loss(report, "event_too_large"), report.lost_events);
    ck_assert_uint_eq(tw_reported_count(report, "slice"), n_kept);
    ck_assert_uint_eq(tw_reported_slice(report, "slice", "unfinished"), 0);
    return report;
}

TW_TEST(an_end_is_dropped_exactly_when_its_begin_was) {
    start_recording();
    uint64_t random_state = tw_test_seed();
    unsigned depth = 0;
    for (unsigned step = 0; step < tw_test_repetitions(50000) || depth > 0; step++) {
        const bool may_begin = step < tw_test_repetitions(50000) && depth < 2 * MAX_RUNS;
        if (may_begin && (depth == 0 || tw_random_below(&random_state, 2))) {
            begin(tw_random_below(&random_state, 2));
            depth++;
        } else {
            TW_END("test");
            depth--;
        }
    }
    const struct tw_reported report = finish_recording();
    ck_assert_uint_eq(report.lost_events, 2 * n_dropped);
    ck_assert_uint_eq(tw_json_number(report.json, "unmatched_ends"), 0);
}

TW_TEST(past_the_runs_that_it_remembers_the_outermost_ends_are_written) {
    start_recording();
    const unsigned n_forgotten = 3, depth = 2 * (MAX_RUNS + n_forgotten);
    for (unsigned i = 0; i < depth; i++)
        begin(i % 2 == 0);
    for (unsigned i = 0; i < depth; i++)
        TW_END("test");
    const struct tw_reported report = finish_recording();
    ck_assert_uint_eq(report.lost_events, 2 * n_dropped - n_forgotten);
    ck_assert_uint_eq(tw_json_number(report.json, "unmatched_ends"), n_forgotten);
}
