/* Turns what the reader finds into the rows of a format, as it goes:
 *
 *     export = tw_export_new(&trace.model, format, NULL);
 *     visitor = tw_export_visitor(export);
 *     tw_trace_read(&trace, fd, name, &visitor, error);
 *     tw_export_finish(export);
 *
 * Slices are paired as Perfetto pairs them, which is also across a gap in their sequence. */
#pragma once

#include "consumer/export/format.h"
#include "consumer/trace/reader.h"

struct tw_export_totals {
    uint64_t n_slices, n_counter_values, n_samples, n_turns;
    uint64_t n_out_of_order; /* events that came too late to be sorted */
};

#define TW_AUTO_EXPORT TW_AUTO(tw_export_drop)

/* Borrows all three; `filter` may be NULL. NULL when memory is short. */
struct tw_export *tw_export_new(struct tw_trace_model *model, struct tw_format *format,
                                const struct tw_trace_filter *filter);

void tw_export_free(struct tw_export *export);

static inline void tw_export_drop(struct tw_export **slot) {
    tw_export_free(*slot);
}

/* If reading fails and the format has an error, that is the cause. */
struct tw_trace_visitor tw_export_visitor(struct tw_export *export);

/* Writes the rest. Returns as the format's functions do. */
int tw_export_finish(struct tw_export *export);

struct tw_export_totals tw_export_totals(const struct tw_export *export);
