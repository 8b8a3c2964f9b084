/* One writer's run of packets: the state that its earlier packets set up, and the decoding of its
 * track events against that state. The reader owns every sequence. */
#pragma once

#include "common/base/bytes.h"
#include "consumer/trace/model/clocks.h"
#include "consumer/trace/packets/samples.h"

enum {
    TW_MAX_CATEGORY_BYTES = 1024, /* of a list that is joined or matched */
    TW_RECENT_TEXTS = 64,
};

/* Valid during the call that delivers it; what it points to lasts as long as the model. */
struct tw_trace_event {
    enum tw_event_type type;
    bool is_late;     /* an end written only once its writer had room again */
    bool is_complete; /* a begin that brings its own `duration_ns`, and has no end */
    uint64_t time_ns;
    uint64_t duration_ns;
    const struct tw_trace_name *name;     /* NULL if it has none */
    const struct tw_trace_name *category; /* several have commas between them; or NULL */
    const struct tw_trace_track *track;
    const struct tw_trace_process *process;
    const struct tw_trace_thread *thread; /* the track's, else the writer's, else NULL */
    struct tw_span encoded;               /* the TrackEvent, for its arguments and values */
    const struct tw_sequence *sequence;   /* for what those refer to */
    uint64_t tag;                         /* a visitor's own, which the slicer hands back */
};

struct tw_sequence {
    struct tw_id_entry entry;
    struct tw_trace_machine *machine;
    int32_t trusted_pid;
    int32_t own_pid; /* what its own thread's descriptor says, or 0 */
    bool has_started;
    bool is_state_valid;
    bool has_kernel_events;
    uint64_t dropped_events;
    struct tw_private_clocks clocks;
    struct tw_trace_track *described_thread; /* the last thread's track described here */
    struct tw_bytes held_descriptor; /* a process's, until `own_pid` says whether it is this one */

    /* The incremental state. Interned texts of an older generation count as forgotten. */
    uint64_t generation;
    struct tw_id_map interned;
    const struct tw_interned_text *recent[TW_RECENT_TEXTS]; /* spares most searches of that map */
    uint32_t default_clock;
    struct tw_trace_track *default_track;
    struct tw_sample_state samples;
};

void tw_sequence_deinit(struct tw_sequence *sequence);

void tw_sequence_clear_state(struct tw_sequence *sequence);

/* These return 0 or -ENOMEM. */
int tw_sequence_describe_track(struct tw_sequence *sequence, struct tw_trace_model *model,
                               struct tw_span descriptor);

/* Applies a descriptor that is being held. Call it before anything that may refer to its track. */
int tw_sequence_release_descriptor(struct tw_sequence *sequence, struct tw_trace_model *model);

int tw_sequence_set_defaults(struct tw_sequence *sequence, struct tw_trace_model *model,
                             struct tw_span defaults);

int tw_sequence_intern(struct tw_sequence *sequence, struct tw_trace_model *model,
                       struct tw_span interned_data);

/* A text from a table of InternedData, or NULL. */
const struct tw_trace_name *tw_sequence_look_up(const struct tw_sequence *sequence, uint32_t table,
                                                uint64_t id);

/* Where its events go unless they say otherwise; NULL stands for the global track. */
static inline struct tw_trace_track *tw_sequence_home(const struct tw_sequence *sequence) {
    return sequence->default_track ? sequence->default_track : sequence->described_thread;
}

/* The process that writes it. NULL when memory is short. */
struct tw_trace_process *tw_sequence_process(const struct tw_sequence *sequence,
                                             struct tw_trace_model *model);

enum tw_decoded {
    TW_DECODED_EVENT,
    TW_DECODED_OTHER,      /* no begin, end, instant or counter value */
    TW_DECODED_STATE_LOST, /* its name went missing with the sequence's state */
};

/* Fills in all of `event` but its time. Returns a tw_decoded, -EBADMSG or -ENOMEM. */
int tw_sequence_decode_event(const struct tw_sequence *sequence, struct tw_trace_model *model,
                             struct tw_span encoded, struct tw_trace_event *event);
