/* How a recording is going and how it went, from the session's statistics. */
#pragma once

#include "consumer/report/losses/losses.h"

/* All zeros is a session of which nothing is known. */
struct tw_summary {
    struct tw_bytes encoded; /* the next two point into it */
    perfetto_TraceStats stats;
    struct tw_losses losses;
    bool is_known;
    bool is_outdated; /* the session went on after these figures, and left no others */
    bool lacks_traces;
    bool lacks_end;        /* its producer left early, which no statistic counts */
    size_t n_notices_told; /* a session only ever adds to them */
};

/* Replaces the content with that of an encoded TraceStats. */
void tw_summary_update(struct tw_summary *summary, struct tw_span stats);

/* Counts as lost so many stored traces that the catalog has removed. */
void tw_summary_note_removed(struct tw_summary *summary, uint64_t n_traces);

void tw_summary_deinit(struct tw_summary *summary);

/* Redraws the live line: time, size, producers and losses. */
void tw_summary_show_progress(const struct tw_summary *summary, uint64_t elapsed_ms);

/* Prints the notices that it has not printed yet. */
void tw_summary_print_notices(struct tw_summary *summary);

/* The same, and each loss with what would help. */
void tw_summary_print_problems(struct tw_summary *summary);

/* Prints the closing line, such as "Wrote FILE: ...". */
void tw_summary_print_totals(const struct tw_summary *summary, const char *verb, const char *place,
                             uint64_t file_bytes, uint64_t elapsed_ms);
