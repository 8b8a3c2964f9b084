/* Writes one sampler's sequence of raw packets, from its thread. Each packet begins with whatever a
 * reader lacks: after a loss or a clear, that is everything. */
#pragma once

#include <tracewire.h>

#include "producer/agent/sampling/mappings.h"
#include "producer/agent/sampling/threads.h"

struct tw_raw_writer {
    struct tw_data_source *source;
    uint64_t instance;
    const struct tw_sample_trigger *trigger;
    uint64_t period_ns;
    struct tw_own_mappings mappings;

    uint64_t epoch, epoch_began_ns; /* of saying everything again */
    uint64_t n_samples, sampled_ns;
};

static inline bool tw_raw_has_stacks(const struct tw_raw_writer *writer) {
    return writer->trigger->action.user_stack != TW_USER_STACK_NONE;
}

/* Samples for each second of the CPU time that they stand for; 0 before the first. */
uint32_t tw_raw_real_hz(const struct tw_raw_writer *writer);

void tw_raw_write_sample(struct tw_raw_writer *writer, const struct tw_snapshot *snapshot,
                         struct tw_own_thread *thread);

/* The description with the rate so far, and a count of losses. False if it was itself lost. */
bool tw_raw_write_status(struct tw_raw_writer *writer, uint64_t n_lost);
