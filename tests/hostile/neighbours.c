/* An honest program's trace is whole, and the daemon answers, while a vandal is at work beside it.
 */
#include "tests/hostile/rig.h"
#include "tests/hostile/vandal.h"

#define SHARED_RING "buffers { size_kb: 1024 } tracewire { producer_share_percent: 25 } "

enum {
    BATCH = 500,
    N_BATCHES = 3
};

static void count_beside(struct counter *honest, const struct vandal *vandal, unsigned n_rounds) {
    for (int i = 0; i < N_BATCHES; i++) {
        counter_advance(honest);
        tw_run_ok("tracewire flush s");
        vandal_await(vandal, n_rounds);
    }
}

/* Takes a snapshot and stops the session with the vandal still at it. Returns the last report. */
static struct tw_reported record_beside(enum mischief mischief, bool has_ledger,
                                        unsigned n_rounds) {
    const struct tw_process daemon = tw_start_daemon("");
    start_session(SHARED_RING);
    struct counter honest = counter_start(BATCH);
    struct vandal vandal = vandal_start(mischief, has_ledger, honest.process.pid);
    count_beside(&honest, &vandal, n_rounds);
    tw_run_ok("tracewire snapshot s -o snapshot");
    const struct counter at_snapshot = honest;
    counter_advance(&honest);
    tw_run_ok("tracewire stop s -o trace");
    vandal_end(&vandal);
    tw_stop_daemon(daemon);
    assert_is_whole("snapshot", &at_snapshot);
    return assert_is_whole("trace", &honest);
}

TW_TEST_ROWS(beside_one_that_rewrites_its_memory_as_it_is_read, 2) {
    const struct tw_reported report = record_beside(SCRIBBLES, row, tw_test_repetitions(1000));
    ck_assert_uint_gt(tw_reported_loss(report, "malformed_chunks"), 0);
    ck_assert_uint_gt(tw_reported_loss(report, "invalid_packets"), 0);
    ck_assert_uint_gt(tw_count_events("trace"), (size_t)(N_BATCHES + 1) * BATCH);
}

TW_TEST_ROWS(beside_one_that_floods_commits, 2) {
    const struct tw_reported report = record_beside(FLOODS, row, tw_test_repetitions(300));
    ck_assert_ptr_nonnull(loss_of(report, getpid(), "over_share"));
    ck_assert_uint_eq(tw_reported_loss(report, "malformed_chunks"), 0);
}

/* What is read at once meets patches and open chunks that a ring read at its end never shows. */
TW_TEST(in_a_stream_beside_one_that_rewrites_its_memory) {
    const struct tw_process daemon = tw_start_daemon("");
    const struct tw_process cli = tw_start_recording("-o trace");
    struct counter honest = counter_start(BATCH);
    struct vandal vandal = vandal_start(SCRIBBLES, true, honest.process.pid);
    for (int i = 0; i < N_BATCHES; i++) {
        counter_advance(&honest);
        vandal_await(&vandal, tw_test_repetitions(100));
    }
    TW_ASSERT_STATUS(tw_signal_and_wait(cli, SIGINT), 0);
    vandal_end(&vandal);
    tw_stop_daemon(daemon);
    assert_is_whole("trace", &honest);
}

/* The honest program's events do not wait on its answers either: they are scraped. */
TW_TEST(beside_one_that_never_reads_its_socket) {
    const struct tw_process daemon = tw_start_daemon("");
    start_session("buffers { size_kb: 1024 } flush_timeout_ms: 50 data_source_stop_timeout_ms: 50");
    struct counter honest = counter_start(BATCH);
    struct vandal vandal = vandal_start(NEVER_LISTENS, true, honest.process.pid);
    vandal_await(&vandal, 3);
    counter_advance(&honest);
    TW_ASSERT_SAYS("tracewire flush s", 1, "flush");
    tw_await_producers(2);
    counter_advance(&honest);
    tw_run_ok("tracewire stop s -o trace");
    vandal_end(&vandal);
    tw_await_producers(1);
    tw_stop_daemon(daemon);
    assert_is_whole("trace", &honest);
}
