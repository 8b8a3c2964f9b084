#include <errno.h>

#include "common/base/backoff.h"
#include "common/base/options.h"
#include "common/text/suggest.h"
#include "common/text/text.h"
#include "common/text/units.h"
#include "tests/support/test.h"

TW_TEST(backoff_doubles_to_thirty_seconds_with_jitter_and_resets) {
    struct tw_backoff backoff;
    tw_backoff_init(&backoff, tw_test_seed());
    uint32_t ceiling_ms = 100, shortest_ms = UINT32_MAX, longest_ms = 0;
    for (int attempt = 0; attempt < 1000; attempt++) {
        const uint32_t wait_ms = tw_backoff_next_ms(&backoff);
        ck_assert_uint_le(wait_ms, ceiling_ms);
        ck_assert_uint_ge(wait_ms, ceiling_ms - ceiling_ms / 4);
        if (ceiling_ms == 30000) {
            shortest_ms = TW_MIN(shortest_ms, wait_ms);
            longest_ms = TW_MAX(longest_ms, wait_ms);
        }
        ceiling_ms = TW_MIN(ceiling_ms * 2, 30000U);
    }
    ck_assert_uint_gt(longest_ms - shortest_ms, 5000);
    tw_backoff_reset(&backoff);
    ck_assert_uint_le(tw_backoff_next_ms(&backoff), 100);
}

TW_TEST(options_of_older_and_newer_callers_are_imported) {
    struct {
        size_t size, known;
    } ours;
    size_t theirs[] = {sizeof(size_t), 7, 0};
    ck_assert_int_eq(tw_options_import(&ours, sizeof ours, theirs), 0);
    ck_assert_uint_eq(ours.known, 0);
    theirs[0] = sizeof theirs;
    ck_assert_int_eq(tw_options_import(&ours, sizeof ours, theirs), 0);
    ck_assert_uint_eq(ours.known, 7);
    theirs[2] = 1;
    ck_assert_int_eq(tw_options_import(&ours, sizeof ours, theirs), -ENOTSUP);
    theirs[0] = 0;
    ck_assert_int_eq(tw_options_import(&ours, sizeof ours, theirs), -EINVAL);
}

TW_TEST(the_nearest_name_is_suggested) {
    struct tw_suggestion typo = tw_suggestion_for(tw_span_of_text("trakc_events"));
    tw_suggestion_offer(&typo, tw_span_of_text("linux.ftrace"));
    ck_assert(!tw_suggestion_is_close(&typo));
    tw_suggestion_offer(&typo, tw_span_of_text("track_event"));
    tw_suggestion_offer(&typo, tw_span_of_text("linux.sys_stats"));
    ck_assert(tw_span_is(typo.best, "track_event") && tw_suggestion_is_close(&typo));
    ck_assert_uint_eq(typo.distance, 2);
}

TW_TEST(a_name_that_was_cut_short_beats_a_short_one) {
    struct tw_suggestion cut = tw_suggestion_for(tw_span_of_text("RING"));
    tw_suggestion_offer(&cut, tw_span_of_text("DISCARD"));
    tw_suggestion_offer(&cut, tw_span_of_text("RING_BUFFER"));
    ck_assert(tw_span_is(cut.best, "RING_BUFFER") && tw_suggestion_is_close(&cut));
}

TW_TEST(hostile_names_become_inert_text) {
    const char raw[] = "caf\xc3\xa9\x1b[2J\n\xff\xc2\x9b\xed\xa0\x80";
    ck_assert_str_eq(tw_text("%s", tw_printable(tw_span_of(raw, sizeof raw)).text),
                     "caf\xc3\xa9\\x1b[2J\\x0a\\xff\\xc2\\x9b\\xed\\xa0\\x80\\x00");
    const char *cut = tw_text("%s", tw_printable(tw_span_of_text(tw_text("%999d", 1))).text);
    ck_assert_str_eq(cut + strlen(cut) - 4, " ...");
}

TW_TEST(sizes_and_durations_need_a_unit) {
    uint64_t value;
    ck_assert(tw_parse_size("1.5 MiB", &value, NULL) == 0 && value == 1536 * 1024);
    ck_assert(tw_parse_duration("2m", &value, NULL) == 0 && value == 120000);
    const char *const refused[] = {"", "10", "-1s", "1,5s", "1e3s", "infs", "0.0001s", "10 apples"};
    for (size_t i = 0; i < TW_COUNT(refused); i++)
        ck_assert_msg(tw_parse_duration(refused[i], &value, NULL) == -EINVAL, "%s", refused[i]);
    struct tw_error error;
    ck_assert_int_eq(tw_parse_size("9000000000gb", &value, &error), -EINVAL);
    TW_ASSERT_CONTAINS(error.text, "too large a size");
    ck_assert_int_eq(tw_parse_duration("106751d", &value, &error), 0);
    ck_assert_int_eq(tw_parse_duration("106752d", &value, &error), -EINVAL);
    TW_ASSERT_CONTAINS(error.text, "too long a duration");
    ck_assert_str_eq(tw_text("%s", tw_format_size(1536 * 1024).text), "1.50 MiB");
    ck_assert_str_eq(tw_text("%s", tw_format_duration(12345).text), "12.3 us");
}
