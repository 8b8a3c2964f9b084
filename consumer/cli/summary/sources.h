/* The data sources that a recording asked for: which of them ran, and why the others did not. */
#pragma once

#include "consumer/cli/summary/nearest.h"
#include "proto/tracewire/summary.pb.h"

#define TW_RUN_PROBES "run 'sudo tracewire-probes --background', which joins running sessions"
#define TW_RUN_PROBES_THERE "on the daemon's machine, " TW_RUN_PROBES

struct tw_source {
    struct tw_span name; /* borrowed from the config */
    bool is_extra;       /* we added it, so it neither makes a success nor is missed */
    bool has_run;
    bool was_refused; /* by its producer, whose notice says why */
    bool was_registered;
    struct tw_nearest nearest; /* of the registered names */
};

/* All zeros is an empty list. */
struct tw_sources {
    struct tw_source *items;
    size_t count;
};

/* Lists each name in an encoded TraceConfig once. Returns 0 or -ENOMEM. */
int tw_sources_init(struct tw_sources *sources, struct tw_span config);

/* The same from a summary, whose names it borrows, and which tells which of them ran. */
int tw_sources_init_from_summary(struct tw_sources *sources,
                                 const tracewire_SessionSummary *summary);

void tw_sources_deinit(struct tw_sources *sources);

/* `names` ends with NULL. */
void tw_sources_mark_extras(struct tw_sources *sources, const char *const *names);

/* The summary has the last word, since only it leaves out the instances that were refused. */
void tw_sources_note_summary(struct tw_sources *sources, const tracewire_SessionSummary *summary);

/* Learn from an encoded ObservableEvents, and from an encoded ServiceState. */
void tw_sources_note_events(struct tw_sources *sources, struct tw_span events);

void tw_sources_note_state(struct tw_sources *sources, struct tw_span state);

/* These two leave out the extras. */
size_t tw_sources_count_asked(const struct tw_sources *sources);

size_t tw_sources_count_run(const struct tw_sources *sources);

static inline bool tw_sources_have_all_run(const struct tw_sources *sources) {
    return tw_sources_count_run(sources) == tw_sources_count_asked(sources);
}

bool tw_sources_has_run(const struct tw_sources *sources, const char *name);

/* Whether any is one that tracewire-probes has; and whether any such has no producer. */
bool tw_sources_need_probes(const struct tw_sources *sources);

bool tw_sources_lack_probes(const struct tw_sources *sources);

/* Prints a warning if no producer of a private service had this one. */
void tw_sources_explain_absence(const struct tw_sources *sources, const char *name);

/* Prints a warning for each that was asked for and never ran. */
void tw_sources_explain(const struct tw_sources *sources, bool is_private);
