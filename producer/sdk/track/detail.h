/* A detailed event: one with a track, flow, time, location or unit, or with text chosen at run
 * time. Its own thread writes it, perhaps in a signal handler. Such text goes into the packet and
 * never into the symbol table, and a track is a hash of its path, so neither takes any memory. */
#pragma once

#include "producer/sdk/track/stream.h"

struct tw_detail {
    enum tw_event_type type;
    const struct tw_symbol *point; /* NULL if it has only the next two */
    struct tw_span category;
    struct tw_span name; /* as chosen at run time, if `data` is set */
    const struct tw_arg *args;
    size_t n_args;

    /* What the arguments say. */
    uint64_t track; /* 0 for the thread's own. For a counter, its parent */
    const struct tw_arg *time;
    struct tw_span unit;
    size_t bytes; /* at least what the event and its tracks take, without the next */
    size_t annotation_bytes;
};

/* Call once, before the others. */
void tw_detail_read_arguments(struct tw_detail *detail);

/* From inside the thread's guard: writes the event, or counts it if it is a loss. */
void tw_detail_write(const struct tw_detail *detail, struct tw_track_local *local,
                     struct tw_instance *instance);

/* For an event that reached no stream, and has been counted. */
void tw_detail_note_drop(const struct tw_detail *detail, const struct tw_instance *instance,
                         enum tw_drop_cause cause);
