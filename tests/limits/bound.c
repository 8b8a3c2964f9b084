#include "tests/limits/bound.h"

#include <inttypes.h>

void tw_assert_stated(struct tw_stated stated) {
    char *lines = (char *)tw_read_file(TW_SOURCE_DIR "/docs/limits.md", NULL);
    for (char *line; (line = strsep(&lines, "\n"));) {
        const char *cells[4]; /* the margin, the part, what, and the limit */
        for (size_t i = 0; i < TW_COUNT(cells); i++)
            cells[i] = strsep(&line, "|");
        if (cells[3] && strstr(cells[2], stated.what) && strstr(cells[3], stated.limit))
            return;
    }
    ck_abort_msg("docs/limits.md does not limit '%s' to '%s'", stated.what, stated.limit);
}

static const char *run_capped(const char *command, int status) {
    const struct tw_outcome outcome = tw_run("export TMPDIR=.; " TW_CAPS "%s", command);
    ck_assert_msg(outcome.status == status, "%s\nhas status %d, not %d:\n%.2000s", command,
                  outcome.status, status, outcome.err);
    return outcome.err;
}

void tw_assert_refused(struct tw_refusal refusal) {
    TW_ASSERT_CONTAINS(run_capped(refusal.command, refusal.status), refusal.message);
}

static const char *with_n(uint64_t n, const char *command) {
    const bool has_name = strstr(command, "$name");
    return tw_text("n=%" PRIu64 "; %s repeat() { yes -- \"$1\" | head -n $n; }; %s", n,
                   has_name ? "name=$(printf %0${n}d 0);" : "", command);
}

void tw_assert_bound(struct tw_bound bound) {
    tw_assert_stated(bound.stated);
    run_capped(with_n(bound.most, bound.refusal.command), 0);
    bound.refusal.command = with_n(bound.most + 1, bound.refusal.command);
    tw_assert_refused(bound.refusal);
}
