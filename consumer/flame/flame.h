/* A trace's stacks, added up and written as folded stacks or as a flame graph:
 *
 *     flame = tw_flame_new(&trace.model, options);
 *     visitor = tw_flame_visitor(flame);
 *     tw_trace_read(&trace, fd, name, &visitor, error);
 *     tw_flame_finish(flame, error);
 *     tw_flame_write_svg(flame, title, out);
 *
 * Memory grows with the distinct stacks, not with the samples or slices. */
#pragma once

#include <stdio.h>

#include "consumer/trace/reader.h"
#include "consumer/trace/slices/filter.h"

enum tw_flame_source {
    TW_FLAME_ANY, /* samples if the trace has some, else slices */
    TW_FLAME_SAMPLES,
    TW_FLAME_SLICES,
};

struct tw_flame_options {
    enum tw_flame_source source; /* --stacks */
    const char *trigger;         /* --trigger, borrowed; NULL for the first that took samples */
    bool splits_threads;         /* --threads: a level for each thread under its process */
    const struct tw_trace_filter *filter; /* borrowed; NULL keeps everything */
};

#define TW_AUTO_FLAME TW_AUTO(tw_flame_drop)

/* The model must last until the writing is done. NULL when memory is short. */
struct tw_flame *tw_flame_new(struct tw_trace_model *model, struct tw_flame_options options);

/* Accepts NULL. */
void tw_flame_free(struct tw_flame *flame);

static inline void tw_flame_drop(struct tw_flame **slot) {
    tw_flame_free(*slot);
}

struct tw_trace_visitor tw_flame_visitor(struct tw_flame *flame);

/* Call once the trace has been read. Fails if there is nothing to show. */
int tw_flame_finish(struct tw_flame *flame, struct tw_error *error);

/* What else the trace holds and how to see it, safe on a terminal; NULL if nothing was left out. */
const char *tw_flame_omissions(const struct tw_flame *flame);

/* These return 0 or -ENOMEM. A failed write shows in ferror(). */
int tw_flame_write_folded(const struct tw_flame *flame, FILE *out);

int tw_flame_write_svg(const struct tw_flame *flame, const char *title, FILE *out);
