/* The rows that an export is made of, and a format that writes them. Rows come in no order of time,
 * and last only as long as their call. */
#pragma once

#include <stdio.h>

#include "common/base/error.h"
#include "consumer/report/totals/schedule.h"
#include "consumer/trace/packets/samples.h"
#include "consumer/trace/slices/slices.h"

struct tw_slice_record {
    const struct tw_trace_slice *slice; /* its tags are the ids of itself and of its parent */
    struct tw_span details[2];          /* of its begin and of its end; see details.h */
    bool begins_with_parent;
};

struct tw_counter_record {
    const struct tw_trace_track *track;
    const struct tw_trace_process *process;
    uint64_t time_ns;
    double value;
};

/* One end of an arrow between slices. */
struct tw_flow_end {
    uint64_t slice_id;
    uint64_t time_ns;
    const struct tw_trace_track *track;
};

struct tw_frame_record {
    uint64_t id;
    uint64_t caller_id; /* 0 for the outermost */
    const struct tw_trace_function *function;
};

/* The first member of each format. */
struct tw_format {
    const struct tw_format_methods *methods;
    struct tw_error error;
};

/* These return 0, or a negative errno; the format's `error` says why unless that is -ENOMEM. A
 * format without scheduling has no put_turn() and no put_task(). */
struct tw_format_methods {
    int (*put_slice)(struct tw_format *format, const struct tw_slice_record *record);
    int (*put_counter)(struct tw_format *format, const struct tw_counter_record *record);
    int (*put_turn)(struct tw_format *format, const struct tw_turn *turn);
    int (*put_sample)(struct tw_format *format, const struct tw_trace_sample *sample,
                      uint64_t frame_id);
    /* These follow all of those above, in this order. */
    int (*put_flow)(struct tw_format *format, const struct tw_flow_end *from,
                    const struct tw_flow_end *to);
    int (*put_task)(struct tw_format *format, const struct tw_cpu_task *task,
                    const struct tw_trace_thread *thread);
    int (*put_model)(struct tw_format *format, const struct tw_trace_model *model);
    int (*put_frame)(struct tw_format *format, const struct tw_frame_record *record);
    int (*finish)(struct tw_format *format);
    void (*release)(struct tw_format *format);
};

#define TW_AUTO_FORMAT TW_AUTO(tw_format_drop)

static inline void tw_format_drop(struct tw_format **slot) {
    if (*slot)
        (*slot)->methods->release(*slot);
}

/* Chrome's Trace Event format. NULL when memory is short. */
struct tw_format *tw_json_format_new(FILE *out);

/* The database is built in a nameless file in `folder`, and copied to `out` when it is whole. */
int tw_sqlite_format_new(struct tw_format **format, FILE *out, const char *folder,
                         struct tw_error *error);

static inline int tw_format_write(struct tw_format *format, FILE *out, struct tw_span data) {
    if (fwrite(data.data, 1, data.size, out) == data.size)
        return 0;
    return tw_error_set(&format->error, -EIO, "cannot write the export: %s", strerror(errno));
}
