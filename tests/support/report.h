/* A trace as `tracewire report --json` sees it. Everything lives as long as the test. */
#pragma once

#include <jansson.h>

#include "tests/support/process.h"

struct tw_reported_thread {
    int tid;
    const char *name; /* "" if unknown, as for a process */
    uint64_t events;
};

struct tw_reported_process {
    int pid;
    const char *name;
    uint64_t events;
    const struct tw_reported_thread *threads;
    size_t n_threads;
};

struct tw_reported {
    uint64_t events;
    uint64_t lost_events;
    uint64_t undecodable_events;
    const struct tw_reported_process *processes;
    size_t n_processes;
    const json_t *json;   /* the whole report */
    const char *warnings; /* its standard error */
};

/* Runs the report, which must succeed. */
struct tw_reported tw_run_report(const char *trace);

/* The same for a `tracewire report --json` that the test has started. */
struct tw_reported tw_await_report(struct tw_process process);

/* A whole number that the object must have. */
uint64_t tw_json_number(const json_t *object, const char *key);

/* One figure of a slice name, such as "total_ns"; 0 if the trace has no such slice. */
uint64_t tw_reported_slice(struct tw_reported report, const char *name, const char *key);

/* The slices of this name, with unfinished ones and instants: its rows in Perfetto's `slice`. */
uint64_t tw_reported_count(struct tw_reported report, const char *name);

/* The sum of the losses with this cause, such as "shared_memory_full". */
uint64_t tw_reported_loss(struct tw_reported report, const char *cause);

/* Fails the test if that process has no events. */
struct tw_reported_process tw_reported_pid(struct tw_reported report, int pid);

/* Compares each name's count, total, self time and longest slice with what Perfetto's reader finds.
 * The trace must be free of losses and recursion, and its names of commas and quotes. */
void tw_assert_perfetto_agrees(struct tw_reported report, const char *trace);
