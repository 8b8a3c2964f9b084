/* Writes one instance's packets, all from one thread and so on one sequence. Set `probe` and `plan`
 * and leave the rest zero. A packet that finds no room is counted by the SDK. */
#pragma once

#include "producer/probes/stacks/scribe/dictionary.h"
#include "producer/probes/stacks/scribe/scribe.h"

struct tw_pen {
    const struct tw_probe *probe;
    const struct tw_sample_plan *plan;
    struct tw_dictionary dictionary;
    struct tw_bytes payload;
    uint64_t *cpu_totals; /* of the first trigger's weights, which Perfetto draws as a counter */
    size_t n_cpus;
};

struct tw_switch {
    uint64_t boot_ns;
    int32_t pid, tid;
    uint32_t cpu;
    bool is_on_cpu;
};

struct tw_sample_loss {
    uint64_t boot_ns, count;
    uint32_t cpu;
    bool is_of_ring; /* else of the queue */
};

void tw_pen_deinit(struct tw_pen *pen);

void tw_pen_write_sample(struct tw_pen *pen, const struct tw_sample *sample,
                         const struct tw_stack *stack);

void tw_pen_write_switch(struct tw_pen *pen, const struct tw_switch *change);

void tw_pen_write_loss(struct tw_pen *pen, const struct tw_sample_loss *loss);
