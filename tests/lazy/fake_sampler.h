/* Stands in for the sampler around one trigger, so that a test makes the records and owns the
 * clock. Times are in milliseconds, and each thread is a process of its own. */
#pragma once

#include "producer/probes/sampler/lazy/events.h"
#include "producer/probes/sampler/lazy/lazy.h"
#include "tests/support/test.h"

enum {
    TW_UNCHOSEN_TID = 99
};

struct tw_fake_sampler {
    struct tw_sample_plan plan;
    size_t stack_bytes;     /* of each sample; at least the length of its function's name */
    bool is_queue_full;     /* so samples are lost */
    int32_t listed_tid;     /* the one that /proc shows, if any */
    uint64_t sampled_ns[2]; /* by CPU */
    size_t n_warnings, n_samples, n_with_stack;
    uint64_t total_weight;
};

extern struct tw_fake_sampler tw_fake;

void tw_fake_start(const struct tw_trigger_type *type, uint64_t threshold_or_period_ms);
void tw_fake_stop(void);
void tw_fake_tick(uint64_t ms);
void tw_fake_note(uint64_t ms, enum tw_record_kind kind, int32_t tid);

/* These happen on CPU `tid % 2`, and the stack holds the function's name. */
void tw_fake_sample(uint64_t ms, enum tw_lazy_tag tag, int32_t tid, const char *function);
void tw_fake_block(uint64_t ms, int32_t tid, const char *function);
void tw_fake_preempt(uint64_t ms, int32_t tid, const char *function);
void tw_fake_resume(uint64_t ms, int32_t tid);

/* The first samples since the last call, each as "TIME:TID:STATE:FUNCTION:WEIGHT ". The function of
 * a repeated stack is "=". */
const char *tw_fake_take_samples(void);
