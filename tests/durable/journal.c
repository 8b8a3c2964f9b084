/* What a saved journal holds while a trace's first pass is being written. */
#include "service/output/journal.h"
#include "tests/support/test.h"

static struct tw_journal journal;

/* What a restarted daemon would begin the trace with, if none of it had been safe. */
static struct tw_span opening_after_crash(void) {
    TW_AUTO_BYTES struct tw_bytes saved = {0};
    struct tw_bytes opening = {0};
    struct tw_journal restored = {0};
    tw_journal_save(&journal, &saved);
    tw_journal_restore(&restored, tw_bytes_span(&saved), false, false);
    tw_journal_read_rest(&restored, &opening);
    tw_journal_deinit(&restored);
    return tw_span_of(tw_test_keep(opening.data), opening.size);
}

TW_TEST(notes_that_were_read_are_saved_until_they_are_safe) {
    tw_journal_note_clocks(&journal);
    TW_JOURNAL_FLAG(&journal, tracing_started);

    TW_AUTO_BYTES struct tw_bytes written = {0};
    tw_journal_hold(&journal);
    tw_journal_read_rest(&journal, &written);
    ck_assert_uint_gt(written.size, 0);
    ck_assert(tw_span_equal(opening_after_crash(), tw_bytes_span(&written)));

    tw_journal_release(&journal);
    ck_assert_uint_eq(opening_after_crash().size, 0);
    tw_journal_deinit(&journal);
}
