/* One record of a perf ring, parsed. Its spans and texts point into the record's bytes. */
#pragma once

#include <linux/perf_event.h>

#include "common/sampling/plan.h"
#include "producer/probes/stacks/raw.h"

/* Every event asks for these, so that a record can be placed before its event is known. */
#define TW_RECORD_LABEL_FIELDS                                                                     \
    (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU)

enum tw_record_kind {
    TW_RECORD_OTHER,
    TW_RECORD_SAMPLE,
    TW_RECORD_SWITCH,
    TW_RECORD_FORK,
    TW_RECORD_EXIT,
    TW_RECORD_NAME,
    TW_RECORD_MAPPING,
    TW_RECORD_LOST,
    TW_RECORD_THROTTLE,
};

struct tw_record_sample {
    uint64_t period;
    bool is_in_kernel;
    uint64_t counters[TW_MAX_SAMPLE_COUNTERS]; /* the followers' totals on this CPU */
    struct tw_span raw;                        /* a tracepoint's fields, laid out as in tracefs */
    struct tw_raw_stack stack;
};

struct tw_record_switch {
    bool is_out, is_preempted;
};

struct tw_record {
    enum tw_record_kind kind;
    uint64_t boot_ns;
    int32_t pid, tid; /* whom it is about; 0 is the idle task, and -1 one that is being reaped */
    uint32_t cpu;
    union {
        struct tw_record_sample sample;
        struct tw_record_switch change; /* of SWITCH */
        struct {
            int32_t pid, tid;
        } parent; /* of FORK */
        struct {
            const char *text;
            bool is_exec;
        } name;
        struct tw_raw_mapping mapping;
        uint64_t n_lost;
    };
};

/* What comes before any parsing: which event wrote a record, in which task, and when on its clock.
 */
struct tw_record_label {
    uint64_t event_id, time_ns;
    int32_t pid, tid;
    uint32_t cpu;
};

/* Both take a whole record, aligned to eight bytes, and return false if it is malformed. */
bool tw_record_read_label(struct tw_span bytes, struct tw_record_label *label);

/* `sample_type` is that of the event. Leaves `boot_ns` to the caller. */
bool tw_record_parse(struct tw_span bytes, uint64_t sample_type, struct tw_record *record);
