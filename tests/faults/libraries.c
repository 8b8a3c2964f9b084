/* Faults inside a program that uses the SDK and the consumer library. */
#include "tests/faults/host.h"
#include "tests/faults/sweep.h"
#include "tests/support/daemon.h"

static struct tw_outcome run_host(const char *arguments) {
    const struct tw_outcome outcome = judge(tw_spawn(FAULTY "faults_host %s", arguments));
    ck_assert_msg(outcome.status != HARMED, "%s", outcome.err);
    return outcome;
}

static void be_recorded(void) {
    const struct tw_process daemon = tw_start_daemon("");
    tw_run_ok("exec tracewire start all -b 1mb");
    const uint64_t n_written = strtoull(run_host("").out, NULL, 10);
    ck_assert(n_written == N_HOST_EVENTS || has_fault_struck());
    if (n_written > 0) { /* one that could not connect runs untraced, as with no daemon */
        tw_run_ok("exec tracewire stop all -o trace");
        assert_accounted_for("trace", n_written);
    }
    tw_stop_daemon(daemon);
}

static void record_itself(void) {
    if (run_host("self").status == 0)
        assert_accounted_for("trace", N_HOST_EVENTS - N_CHILD_EVENTS);
}

TW_TEST(the_sdk_never_harms_its_host) {
    sweep_calls(be_recorded, 5);
}

TW_TEST(the_sdk_never_harms_a_host_that_is_short_of_descriptors) {
    sweep_descriptors(be_recorded, 1);
}

TW_TEST(a_program_that_records_itself_gets_its_trace_or_an_error) {
    sweep_calls(record_itself, 8);
}

TW_TEST(a_program_that_records_itself_may_be_short_of_descriptors) {
    sweep_descriptors(record_itself, 3);
}
