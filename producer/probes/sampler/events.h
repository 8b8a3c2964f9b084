/* The kernel events of one sampler. Each that is asked for is a feed, opened on every CPU: for the
 * whole CPU, or else in each chosen thread, whose later threads and children inherit it. */
#pragma once

#include "producer/probes/perf/rings.h"
#include "producer/probes/sampler/tasks.h"
#include "producer/probes/sampler/trigger.h"

struct tw_feed {
    struct tw_feed *next;
    struct tw_trigger *trigger; /* NULL for the sampler's own */
    struct tw_event_request request;
    uint32_t filters;  /* whose threads it follows */
    bool tracks_tasks; /* it tells of forks, exits, names and mappings, and has no samples */
    bool is_cpu_wide, is_left_out;
    struct tw_event_form form;
};

/* All zeros but for the first five is an empty set. */
struct tw_events {
    const struct tw_probe *probe;
    const struct tw_sample_plan *plan;
    const struct tw_filters *filters;
    const struct tw_rings *rings;
    struct tw_tasks *tasks;

    struct tw_feed *feeds;
    bool lacks_memory;
    struct tw_opened_event *opened; /* by id */
    struct tw_followed_thread *threads;
    bool may_repeat; /* a thread may have both inherited a feed and been given it */
};

void tw_events_add(struct tw_events *events, struct tw_feed feed);

int tw_events_open(struct tw_events *events, struct tw_error *error);

void tw_events_close(struct tw_events *events);

/* Parses the record at a ring's tail, and returns its feed; or NULL if it is to be ignored. */
const struct tw_feed *tw_events_read(struct tw_events *events, const struct tw_ring *ring,
                                     struct tw_record *record);

/* After each reading of the rings. */
void tw_events_end_round(struct tw_events *events);

/* The records that this CPU's ring has had no room for, as far as the events can say. */
uint64_t tw_events_count_losses(const struct tw_events *events, uint32_t cpu);
