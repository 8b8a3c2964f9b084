/* Opens one of the kernel's events, with the counters that are read whenever it fires. */
#pragma once

#include "producer/probes/perf/record.h"

/* The same for every task and CPU. Its counters are resolved. */
struct tw_event_form {
    struct perf_event_attr attr; /* what to record; opening adds the counter, clock and label */
    struct tw_counter counter;
    struct tw_counter followers[TW_MAX_SAMPLE_COUNTERS];
    size_t n_followers;
    bool needs_kernel;
    /* What opening has had to give up. */
    bool is_user_only, cannot_count_losses;
};

struct tw_event_target {
    int32_t tid; /* -1 for the whole CPU, 0 for this thread */
    uint32_t cpu;
    int ring_fd; /* the event whose ring it writes; with -1 it stays disabled */
    bool is_inherited, starts_at_exec;
};

struct tw_event {
    uint64_t id; /* in its records, and in those of the copies that tasks inherit */
    int fds[1 + TW_MAX_SAMPLE_COUNTERS];
    size_t n_fds;
};

/* A counter that never counts, for an event that is wanted for its other records or its ring. */
extern const struct tw_counter tw_dummy_counter;

int tw_event_open(struct tw_event *event, struct tw_event_form *form,
                  const struct tw_event_target *target, struct tw_error *error);

void tw_event_close(struct tw_event *event);

/* How many of its records have found no room, or 0 if it cannot say. */
uint64_t tw_event_count_losses(const struct tw_event *event);
