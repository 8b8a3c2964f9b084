/* The categories that a recording enabled by name, and which of them nobody has. One is known once
 * a producer has declared it or the trace shows it. */
#pragma once

#include "consumer/cli/summary/nearest.h"

struct tw_category {
    struct tw_span pattern; /* a name, or a prefix and '*'; borrowed from the config */
    bool is_known;
    struct tw_nearest nearest; /* of the names seen */
};

/* All zeros is an empty list. */
struct tw_categories {
    struct tw_category *items;
    size_t count;
    size_t n_unknown;
};

/* Lists those of an encoded TraceConfig. Returns 0 or -ENOMEM. */
int tw_categories_init(struct tw_categories *categories, struct tw_span config);

void tw_categories_deinit(struct tw_categories *categories);

/* Learn from an encoded ServiceState, and from an encoded TraceStats. */
void tw_categories_note_state(struct tw_categories *categories, struct tw_span state);

void tw_categories_note_stats(struct tw_categories *categories, struct tw_span stats);

/* Reads a trace file from its start, but only while some are unknown. Returns whether it could. */
bool tw_categories_note_trace(struct tw_categories *categories, int fd);

/* Prints a warning for each that is unknown. */
void tw_categories_explain(const struct tw_categories *categories);
