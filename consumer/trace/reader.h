/* Reads a trace in one pass, and hands its track events and samples to a visitor in the order of
 * the file, and each machine's kernel events in the order of time. Memory grows with the names,
 * tracks and sequences in the trace, not with its events. The input is untrusted. Nothing here is
 * shared between threads. */
#pragma once

#include "common/base/bytes.h"
#include "consumer/trace/kernel/kernel.h"
#include "consumer/trace/packets/records.h"
#include "consumer/trace/packets/sequence.h"

/* Each function returns 0, or a negative errno to stop. All but the first may be NULL. */
struct tw_trace_visitor {
    void *context;
    int (*on_event)(void *context, const struct tw_trace_event *event);
    /* Events of this track went missing here, so later ends may not match earlier begins. */
    int (*on_gap)(void *context, const struct tw_trace_track *track);
    tw_kernel_handler *on_kernel_event;
    int (*on_sample)(void *context, const struct tw_trace_sample *sample);
    /* Also the events that are there only for viewers: the sampler's, and a merge's markers. */
    bool wants_viewer_events;
};

/* The last TraceStats that one machine's service wrote. */
struct tw_trace_stats {
    struct tw_id_entry entry;
    struct tw_bytes encoded;
    bool has_summary;
};

/* What is known of a trace once it has been read. Start from all zeros, and do not move it. */
struct tw_trace {
    struct tw_trace_model model;
    struct tw_id_map stats; /* of struct tw_trace_stats */
    struct tw_trace_flaws flaws;
    struct tw_kernel_totals kernel;
    struct tw_sample_totals samples;
};

/* `name` is for messages. Call tw_trace_deinit() even after a failure. */
int tw_trace_read(struct tw_trace *trace, int fd, const char *name,
                  const struct tw_trace_visitor *visitor, struct tw_error *error);

void tw_trace_deinit(struct tw_trace *trace);

/* For packets that come from elsewhere than a file. The last kernel events are never
 * delivered. NULL when memory is short. */
struct tw_trace_reader *tw_trace_reader_new(struct tw_trace *trace,
                                            const struct tw_trace_visitor *visitor);

/* Returns as a tw_packet_handler does. */
int tw_trace_reader_add(struct tw_trace_reader *reader, struct tw_span packet);

void tw_trace_reader_free(struct tw_trace_reader *reader);
