/* Decodes one sequence's PerfSample packets, ours or traced_perf's. What they intern is kept as it
 * came and resolved when a sample first uses it, since the format promises no order. */
#pragma once

#include "common/sampling/plan.h"
#include "consumer/trace/model/model.h"

struct tw_trace_sample {
    const struct tw_trace_trigger *trigger;
    const struct tw_trace_thread *thread;
    const struct tw_trace_call *call;
    uint64_t time_ns;
    uint64_t weight;
    uint32_t state; /* a SampleDetails.ThreadState, or 0 */
    bool is_incomplete;
};

struct tw_sample_totals {
    uint64_t n_switches;
    uint64_t n_raw_packets; /* of the agent, which nothing has resolved */
};

/* All zeros is that of a sequence without samples. */
struct tw_sample_state {
    struct tw_id_map interned;
    const struct tw_trace_trigger **triggers; /* room for TW_MAX_SAMPLE_TRIGGERS, or NULL */
    size_t n_triggers;
    uint64_t usual_weight; /* of a sample that states none */
};

/* Forgets everything, and so also releases it. */
void tw_sample_state_clear(struct tw_sample_state *state);

/* These return 0 or -ENOMEM. They take a PerfSampleDefaults, and one field of InternedData. */
int tw_sample_state_set_defaults(struct tw_sample_state *state, struct tw_trace_model *model,
                                 struct tw_span defaults);

int tw_sample_state_intern(struct tw_sample_state *state, uint32_t table, struct tw_span entry);

enum tw_sample_decoded {
    TW_SAMPLE_DECODED,
    TW_SAMPLE_ONLY_NEWS,  /* such as of a loss, which has gone into the machine's losses */
    TW_SAMPLE_STATE_LOST, /* its trigger or stack is not known */
};

/* Returns a tw_sample_decoded, -EBADMSG or -ENOMEM. */
int tw_sample_decode(struct tw_sample_state *state, struct tw_trace_model *model,
                     struct tw_trace_machine *machine, struct tw_span encoded,
                     struct tw_trace_sample *sample);
