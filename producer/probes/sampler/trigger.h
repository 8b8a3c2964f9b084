/* What a kind of trigger implements, and what it can ask of the sampler. Everything happens on the
 * loop. Records come in the order of time across all CPUs, and are lent for the call. */
#pragma once

#include "producer/probes/perf/record.h"
#include "producer/probes/stacks/scribe/scribe.h"

/* One trigger of a running sampler. */
struct tw_trigger {
    struct tw_sampler *sampler;
    const struct tw_probe *probe;
    const struct tw_sample_trigger *plan;
    uint32_t index; /* in the sampler's plan */
    void *state;    /* the type's */
};

/* Any of the functions may be NULL but `start`. */
struct tw_trigger_type {
    /* Asks for its events. They are opened once every trigger has started. */
    int (*start)(struct tw_trigger *trigger, struct tw_error *error);

    /* A SAMPLE or SWITCH of the event that it asked for with this tag. Not yet filtered. */
    void (*take_record)(struct tw_trigger *trigger, uint32_t tag, const struct tw_record *record);

    /* Each FORK, EXIT, NAME and LOST. Not yet filtered. */
    void (*note_record)(struct tw_trigger *trigger, const struct tw_record *record);

    /* All records up to `boot_ns` have been delivered. Called after each reading of the rings, so
     * at least once in the plan's read period, and before a flush. */
    void (*tick)(struct tw_trigger *trigger, uint64_t boot_ns);

    /* Frees the state. Also called after a `start` that failed. */
    void (*stop)(struct tw_trigger *trigger);
};

/* A kernel event, on every CPU of the plan. Its texts must outlive the trigger. */
struct tw_event_request {
    uint32_t tag;
    struct tw_counter counter; /* a tracepoint needs only `name` and `tracepoint` */
    uint32_t frequency_hz;     /* at most one of these two; with neither there are no samples */
    uint64_t period;
    bool has_action;   /* its samples hold the stacks and counters of the trigger's action */
    bool has_raw;      /* and the tracepoint's fields */
    bool has_switches; /* it also writes SWITCH records */
    bool needs_kernel; /* it fires in kernel mode, so a refusal of that is an error */
    bool is_cpu_wide;  /* even if the filter names pids or tids, whose tasks it otherwise follows */
    bool is_optional;  /* it is left out if this kernel lacks it or tracefs is absent */
};

/* Only within `start`, and at most eight times. */
void tw_trigger_request_event(struct tw_trigger *trigger, const struct tw_event_request *request);

/* Whether the action's filter chooses this thread now. Never the idle task, nor one of ours. */
bool tw_trigger_chooses(struct tw_trigger *trigger, int32_t pid, int32_t tid);

/* Whether the filter has only pids and tids, so that events follow those tasks, not whole CPUs. */
bool tw_trigger_follows_tasks(const struct tw_trigger *trigger);

/* Visits the chosen threads that exist, by reading /proc. Not within `start`. */
void tw_trigger_list_threads(struct tw_trigger *trigger,
                             void (*visit)(struct tw_trigger *trigger, int32_t pid, int32_t tid));

/* The sample that a SAMPLE record amounts to: running, and weighing its period. */
struct tw_sample tw_trigger_make_sample(const struct tw_trigger *trigger,
                                        const struct tw_record *record);

/* Writes a sample of a chosen thread, and has the thread and its process described. Sets `trigger`,
 * and clears `state` unless the action asks for it. False if the sample was lost. */
bool tw_trigger_emit(struct tw_trigger *trigger, struct tw_sample *sample);

/* When any trigger last emitted a sample of a running thread on this CPU, or 0. */
uint64_t tw_trigger_last_sample_ns(const struct tw_trigger *trigger, uint32_t cpu);
