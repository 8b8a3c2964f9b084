/* A sampler's config, checked, with names resolved and defaults filled in. It never changes, so any
 * thread may read it. */
#pragma once

#include "common/base/error.h"
#include "proto/span.h"

enum {
    TW_MAX_SAMPLE_TRIGGERS = 16,
    TW_MAX_SAMPLE_COUNTERS = 8, /* of one action */
};

/* The values are those of SamplerConfig.Trigger.Kind. */
enum tw_trigger_kind {
    TW_TRIGGER_TIMER = 1,
    TW_TRIGGER_COUNTER,
    TW_TRIGGER_EVENT,
    TW_TRIGGER_LAZY_WAIT,
    TW_TRIGGER_LAZY_CPU,
    TW_TRIGGER_EVERY_THREAD,
};

enum tw_user_stack {
    TW_USER_STACK_NONE,
    TW_USER_STACK_DWARF,
    TW_USER_STACK_FRAME_POINTERS,
};

/* Something that the kernel counts. */
struct tw_counter {
    const char *name; /* such as "page-faults" */
    uint32_t
        type; /* these four as in perf_event_attr, but for a tracepoint's id and a PMU's type */
    uint64_t config, config1, config2;
    const char *pmu;               /* or NULL */
    const char *tracepoint;        /* GROUP/EVENT, or NULL */
    const char *tracepoint_filter; /* or NULL */
    bool excludes_user, excludes_kernel;
    uint32_t perfetto_counter; /* its PerfEvents.Counter, or 0 */
};

struct tw_id_list {
    const int32_t *ids;
    size_t count;
};

static inline bool tw_id_list_has(struct tw_id_list list, int32_t id) {
    for (size_t i = 0; i < list.count; i++)
        if (list.ids[i] == id)
            return true;
    return false;
}

struct tw_text_list {
    const char *const *texts;
    size_t count;
};

/* See SamplerConfig.Filter. */
struct tw_task_filter {
    struct tw_id_list pids, tids, excluded_pids;
    struct tw_text_list cmdlines, excluded_cmdlines;
};

struct tw_sample_action {
    enum tw_user_stack user_stack;
    bool has_kernel_stack, has_thread_state;
    struct tw_counter counters[TW_MAX_SAMPLE_COUNTERS];
    size_t n_counters;
    struct tw_task_filter filter;
};

struct tw_sample_trigger {
    enum tw_trigger_kind kind;
    const char *name;        /* such as "timer:1000hz" */
    struct tw_counter event; /* of the first three kinds; a timer's is the CPU clock */
    uint32_t frequency_hz;   /* for those, one of these two is 0 */
    uint64_t period;
    uint64_t threshold_ns;
    struct tw_sample_action action;
};

struct tw_sample_plan {
    struct tw_sample_trigger triggers[TW_MAX_SAMPLE_TRIGGERS];
    size_t n_triggers;
    struct tw_task_filter filter; /* whose switches are recorded */
    bool records_switches, starts_at_exec, fetches_debug_files;
    uint32_t stack_bytes;
    uint32_t ring_bytes; /* for each CPU, a power of two; 0 leaves it to the sampler */
    uint32_t read_period_ms;
    uint64_t max_queue_bytes;
    struct tw_id_list cpus; /* none for all */
    struct tw_text_list debug_folders;
    const char *ignored; /* the config's fields that mean nothing here, for a notice; or NULL */
    struct tw_plan_block *blocks; /* holds all that the pointers lead to */
};

/* From a SamplerConfig, and from a PerfEventConfig. */
int tw_sample_plan_load(struct tw_sample_plan **out, struct tw_span config, struct tw_error *error);

int tw_sample_plan_load_perf(struct tw_sample_plan **out, struct tw_span config,
                             struct tw_error *error);

/* Accepts NULL. */
void tw_sample_plan_free(struct tw_sample_plan *plan);

/* Checks the short form alone, for a command line. */
int tw_sample_form_check(const char *form, struct tw_error *error);
