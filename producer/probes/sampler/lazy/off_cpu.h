/* The chosen threads that are off the CPU, each with the raw stack with which it left. A thread is
 * here from one switch to the next, so those that run or have ended take no memory. */
#pragma once

#include "common/base/hash.h"
#include "producer/probes/sampler/trigger.h"

enum {
    TW_MAX_ABSENT_THREADS = 65536,
    TW_MAX_KEPT_STACK_BYTES = 64 << 20, /* past this, a user stack is kept as its first frame */
};

struct tw_absence {
    UT_hash_handle hh; /* by sample.tid */
    /* As it left, or when we found it gone. Its stack points into `storage`. */
    struct tw_sample sample;
    uint8_t *storage;
    size_t n_stored_bytes;
};

struct tw_off_cpu {
    struct tw_trigger *trigger;
    struct tw_absence *absences;
    size_t n_stored_bytes;
    uint8_t
        *ended; /* a bit for each tid: a thread still switches after its EXIT, never to return */
    uint64_t lost_ns; /* of the last loss, in which any thread may have come back */
    uint64_t surveyed_ns;
    bool needs_survey, has_warned;
};

/* Asks for the events that the rest needs. */
int tw_off_cpu_init(struct tw_off_cpu *off_cpu, struct tw_trigger *trigger, struct tw_error *error);

void tw_off_cpu_deinit(struct tw_off_cpu *off_cpu);

/* These three stand for the functions of tw_trigger_type that have the same names. */
void tw_off_cpu_take_record(struct tw_off_cpu *off_cpu, uint32_t tag,
                            const struct tw_record *record);
void tw_off_cpu_note_record(struct tw_off_cpu *off_cpu, const struct tw_record *record);
void tw_off_cpu_tick(struct tw_off_cpu *off_cpu, uint64_t boot_ns);

/* NULL if the thread is not here. */
struct tw_absence *tw_off_cpu_find(const struct tw_off_cpu *off_cpu, int32_t tid);

void tw_off_cpu_drop_stack(struct tw_off_cpu *off_cpu, struct tw_absence *absence);
