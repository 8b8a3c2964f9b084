/* `tracewire attach` puts the real agent into busy programs, which compute the same as without. */
#include <signal.h>

#include "common/base/random.h"
#include "tests/inject/rig.h"
#include "tests/support/daemon.h"

static const int fatal_signals[] = {SIGINT, SIGTERM, SIGKILL};

static void attach(struct tw_process target) {
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_run("tracewire attach %d 2>&1", target.pid), 0).out,
                       "by injection");
}

static const char *count_agents(struct tw_process target) {
    return tw_run("grep -c 'r-xp.*memfd:libtracewire-agent.so' /proc/%d/maps", target.pid).out;
}

TW_TEST(busy_programs_compute_the_same) {
    const struct tw_process daemon = tw_start_daemon("");
    const char *expected = tw_undisturbed_output();
    for (unsigned i = 0; i < tw_test_repetitions(200); i++) {
        const struct tw_process target = tw_start_busy();
        attach(target);
        ck_assert_str_eq(count_agents(target), "1\n");
        tw_assert_busy_ends_with(target, expected);
    }
    tw_stop_daemon(daemon);
}

TW_TEST(attaching_after_a_detach_uses_the_same_copy) {
    const struct tw_process daemon = tw_start_daemon("");
    const char *expected = tw_undisturbed_output();
    const struct tw_process target = tw_start_busy();
    for (int i = 0; i < 3; i++) {
        attach(target);
        tw_run_ok("tracewire detach %d", target.pid);
    }
    ck_assert_str_eq(count_agents(target), "1\n");
    tw_assert_busy_ends_with(target, expected);
    tw_stop_daemon(daemon);
}

TW_TEST_ROWS(the_command_may_be_signalled_at_any_moment, TW_COUNT(fatal_signals)) {
    const struct tw_process daemon = tw_start_daemon("");
    const char *expected = tw_undisturbed_output();
    uint64_t random = tw_test_seed(), span_us = 0;
    for (unsigned i = 0; i <= tw_test_repetitions(40); i++) {
        const struct tw_process target = tw_start_busy();
        const uint64_t began_ms = tw_monotonic_ms();
        const struct tw_process command = tw_spawn("exec tracewire attach %d", target.pid);
        if (i == 0) { /* measures the span that the moments are drawn from */
            TW_ASSERT_STATUS(tw_wait(command), 0);
            span_us = (tw_monotonic_ms() - began_ms + 1) * 1000;
        } else {
            usleep((useconds_t)tw_random_below(&random, span_us));
            tw_signal_and_wait(command, fatal_signals[row]);
        }
        tw_assert_busy_ends_with(target, expected);
    }
    tw_stop_daemon(daemon);
}
