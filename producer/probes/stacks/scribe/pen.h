/* Writes the packets of one sequence, all from one thread. Set `plan`, and either `probe` or
 * `file`, and leave the rest zero. A probe's packet that finds no room is counted by the SDK. */
#pragma once

#include "producer/probes/stacks/scribe/dictionary.h"
#include "producer/probes/stacks/scribe/scribe.h"

/* A sequence that goes straight into a trace file. It takes samples and losses, but no slices. */
struct tw_pen_file {
    struct tw_bytes *records;
    struct tw_span stamp; /* the fields that a service would add to each packet */
    bool has_state;       /* clear it to start the sequence afresh */
};

struct tw_pen {
    const struct tw_probe *probe;
    struct tw_pen_file *file;
    struct tw_packet *packet; /* the open one, of a probe */
    size_t record;            /* and of a file */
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

enum tw_loss_place {
    TW_LOST_IN_QUEUE,
    TW_LOST_IN_RING,
    TW_LOST_IN_AGENT,
};

struct tw_sample_loss {
    uint64_t boot_ns, count;
    uint32_t cpu;
    enum tw_loss_place place;
};

void tw_pen_deinit(struct tw_pen *pen);

void tw_pen_write_sample(struct tw_pen *pen, const struct tw_sample *sample,
                         const struct tw_stack *stack);

void tw_pen_write_switch(struct tw_pen *pen, const struct tw_switch *change);

void tw_pen_write_loss(struct tw_pen *pen, const struct tw_sample_loss *loss);
