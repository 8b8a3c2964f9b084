/* The data sources that a recording asked for: which of them ran, and why the others did not. */
#pragma once

#include "common/base/text.h"
#include "proto/tracewire/summary.pb.h"

struct tw_source {
    struct tw_span name; /* borrowed from the config */
    bool has_run;
    bool was_registered;
    struct tw_printable nearest; /* of the registered names; empty if there was none */
    size_t nearest_distance;
    bool is_nearest_close;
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

void tw_sources_note_run(struct tw_sources *sources, struct tw_span name);

/* Learn from an encoded ObservableEvents, and from an encoded ServiceState. */
void tw_sources_note_events(struct tw_sources *sources, struct tw_span events);

void tw_sources_note_state(struct tw_sources *sources, struct tw_span state);

size_t tw_sources_count_run(const struct tw_sources *sources);

/* Prints a warning for each that never ran. */
void tw_sources_explain(const struct tw_sources *sources, bool is_private);
