/* Where a trace's time went: by slice name, by process, on the CPUs and by function, with what the
 * recording lost. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "consumer/report/losses/losses.h"
#include "consumer/report/totals/durations.h"
#include "consumer/report/totals/profile.h"
#include "consumer/report/totals/schedule.h"
#include "consumer/trace/reader.h"
#include "consumer/trace/slices/filter.h"

struct tw_slice_row {
    struct tw_span name;
    uint64_t count; /* every slice and instant of this name */
    uint64_t n_instants;
    uint64_t n_unfinished;
    uint64_t n_late_ends;
    uint64_t total_ns; /* time inside a recursive call counts once */
    uint64_t self_ns;
    struct tw_durations durations;
};

struct tw_thread_row {
    const struct tw_trace_thread *thread;
    uint64_t n_events;
};

struct tw_process_row {
    const struct tw_trace_process *process;
    uint64_t n_events;
    uint64_t self_ns;                    /* of all its slices */
    const struct tw_thread_row *threads; /* the busiest first */
    size_t n_threads;
};

/* What a service wanted the user to know. */
struct tw_notice {
    struct tw_span text;
    uint32_t machine;
};

struct tw_report {
    const struct tw_trace_filter *filter; /* NULL, unless the caller sets it before reading */
    struct tw_trace trace;                /* owns what the rows point to */
    uint64_t n_events;
    uint64_t duration_ns; /* from the first event to the last */
    uint64_t n_undecodable_events;
    uint64_t n_unmatched_ends;
    uint64_t n_out_of_order;
    struct tw_slice_row *slices; /* the most self time first */
    size_t n_slices;
    struct tw_process_row *processes; /* likewise; only those with events */
    size_t n_processes;
    struct tw_thread_row *threads;
    size_t n_threads;
    uint64_t n_markers; /* atrace begins, ends and counter values */
    struct tw_schedule schedule;
    uint64_t n_samples;
    struct tw_id_map profiles; /* of struct tw_profile */
    struct tw_losses losses;
    struct tw_notice *notices;
    size_t n_notices;
};

#define TW_AUTO_REPORT TW_AUTO(tw_report_deinit)

/* The profile after `previous` in the order of the triggers. NULL comes before and after all. */
const struct tw_profile *tw_report_next_profile(const struct tw_report *report,
                                                const struct tw_profile *previous);

#define TW_REPORT_FOREACH_PROFILE(variable, report)                                                \
    for (const struct tw_profile *(variable) = NULL;                                               \
         ((variable) = tw_report_next_profile(report, variable));)

/* Reads the trace on `fd` into a zeroed report, which must not move afterwards. `name` is for
 * messages. Call tw_report_deinit() even after a failure. */
int tw_report_read(struct tw_report *report, int fd, const char *name, struct tw_error *error);

void tw_report_deinit(struct tw_report *report);

/* Tables for a terminal, of at most `max_rows` rows each. */
void tw_report_print(const struct tw_report *report, size_t max_rows, FILE *out);

/* Every table of every trigger, as part of tw_report_print(). */
void tw_report_print_profiles(const struct tw_report *report, size_t max_rows, FILE *out);

/* For the end of a recording: each trigger's totals and its `limit` hottest functions, then the
 * modules without symbols. Says so if there are no samples. Losses and notices are left out. */
void tw_report_print_hottest(const struct tw_report *report, size_t limit, FILE *out);

/* Returns 0 or -ENOMEM. As with the tables, check `out` for errors afterwards. */
int tw_report_print_json(const struct tw_report *report, FILE *out);

/* One entry of its `losses`: a new reference, or NULL without memory. */
json_t *tw_loss_json(const struct tw_loss *loss);
