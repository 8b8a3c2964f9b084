/* The verdicts that summary.awk gives on made-up figures. */
#include "tests/support/process.h"
#include "tests/support/test.h"

static const char *summarize(const char *lines) {
    tw_write_file("figures", lines);
    return tw_run_ok("tr ' ' '\\t' <figures | LC_ALL=C awk -f '%s/tests/bench/summary.awk'",
                     TW_SOURCE_DIR);
}

TW_TEST(a_ratio_is_judged_by_its_median_and_a_bound_by_every_round) {
    const char *summary = summarize("row 1 value cost ours 1 ns 1\nrow 1 value cost peer 8 ns 1\n"
                                    "row 2 value cost ours 4 ns 1\nrow 2 value cost peer 8 ns 1\n"
                                    "row 3 value cost ours 1 ns 1\nrow 3 value cost peer 7 ns 1\n"
                                    "row 3 ratio cost peer ours >= 7\n"
                                    "row 3 ratio cost peer ours >= 8\n"
                                    "row 3 ratio cost absent ours >= 1\n"
                                    "row 3 bound cost ours  <= 3\n");
    TW_ASSERT_CONTAINS(summary, ">= 7 holds (met in 2 of 3)");
    TW_ASSERT_CONTAINS(summary, ">= 8 MISSED (met in 1 of 3)");
    TW_ASSERT_CONTAINS(summary, "<= 3 MISSED (met in 2 of 3)");
    TW_ASSERT_CONTAINS(summary, "1 held, 0 met with events lost, 2 missed, 1 not measured");
}

TW_TEST(a_target_does_not_hold_if_any_round_lost_events) {
    const char *summary = summarize("row 1 value cost ours 1 ns 0.5\nrow 1 value cost peer 8 ns 1\n"
                                    "row 2 value cost ours 1 ns 1.5\nrow 2 value cost peer 8 ns 1\n"
                                    "row 2 ratio cost peer ours >= 7\n");
    TW_ASSERT_CONTAINS(summary, "75.00%");
    TW_ASSERT_CONTAINS(summary, ">= 7 EVENTS LOST (met in 2 of 2)");
    TW_ASSERT_CONTAINS(summary, "0 held, 1 met with events lost, 0 missed, 0 not measured");
}

TW_TEST(a_row_that_failed_before_it_named_a_target_is_in_the_totals) {
    const char *summary = summarize("early 1 failure\n");
    TW_ASSERT_CONTAINS(summary, "Note: FAILED in round 1");
    TW_ASSERT_CONTAINS(summary, "0 not measured\nThe row early FAILED");
}
