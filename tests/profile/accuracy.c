/* A program whose time is split 3:1, measured in each way that it can be. */
#include "tests/profile/rig.h"

/* Half of profile_work's time is on a thread, whose stacks end in its own function. */
static void assert_split(const char *trace, const char *printed, double n_expected) {
    const json_t *profile = tw_profile_of(trace);
    const double n_samples = (double)tw_json_number(profile, "samples");
    ck_assert_double_ge(n_samples, 0.8 * n_expected);
    ck_assert_double_eq_tol(tw_samples_under(profile, "three_parts") / n_samples, 0.75, 0.03);
    ck_assert_double_eq_tol(tw_samples_under(profile, "one_part") / n_samples, 0.25, 0.03);
    const double n_late = tw_samples_under(profile, "late_thread");
    ck_assert_double_eq_tol(n_late / n_samples, 0.5, 0.1);
    ck_assert_double_ge((tw_samples_under(profile, "main") + n_late) / n_samples, 0.99);

    TW_ASSERT_CONTAINS(printed, "three_parts");
    TW_ASSERT_CONTAINS(strstr(printed, "three_parts"), "one_part");
}

/* The second row of each is a user who is not root. */
TW_TEST_ROWS(a_command_without_frame_pointers_is_measured_within_three_points, 2) {
    tw_require_sampling();
    const char *printed = tw_run_ok("%s tracewire profile -o trace -- profile_work 300 300",
                                    row ? tw_as_plain_user() : "");
    assert_split("trace", printed, 600);
}

TW_TEST_ROWS(so_is_a_running_process_and_the_profile_ends_with_it, 2) {
    tw_require_sampling();
    const char *user = row ? tw_as_plain_user() : "";
    const struct tw_process work = tw_start_work(user, "300 300");
    const struct tw_process cli = tw_start_profile(user, work.pid, "-o trace");
    TW_ASSERT_STATUS(tw_signal_and_wait(work, SIGUSR1), 0);
    assert_split("trace", TW_ASSERT_STATUS(tw_wait(cli), 0).out, 600);
}

TW_TEST(and_a_command_with_frame_pointers_at_another_frequency) {
    tw_require_sampling();
    const char *printed =
        tw_run_ok("tracewire profile -o trace -F 2000 --frame-pointers -- profile_framed 200 200");
    assert_split("trace", printed, 800);
}
