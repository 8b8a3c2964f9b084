/* The black-box protocol suite that TW_TEST_CONFORMANCE names, which Perfetto's traced passes. */
#include "tests/support/process.h"

TW_TEST(the_conformance_suite_passes_whole) {
    if (!getenv("TW_TEST_CONFORMANCE"))
        tw_test_skip("the conformance suite (TW_TEST_CONFORMANCE)");
    const struct tw_outcome outcome = tw_run("\"$TW_TEST_CONFORMANCE\" -- tracewired");
    ck_assert_msg(outcome.status == 0, "%.3000s", outcome.out);
    TW_ASSERT_CONTAINS(outcome.out, " passed, 0 failed");
    ck_assert_int_gt(strtol(outcome.out, NULL, 10), 0);
}
