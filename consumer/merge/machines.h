/* The machines of a merge: each gets an id, a name of its own and an alignment. */
#pragma once

#include "consumer/merge/merge.h"
#include "consumer/merge/survey.h"
#include "consumer/trace/model/model.h"

/* All zeros has none. */
struct tw_merge_machines {
    struct tw_merged_machine *items;
    size_t count, capacity;
    struct tw_trace_model names;             /* those that are taken */
    char reference[TW_REFERENCE_NAME_BYTES]; /* the first clock that was measured against */
};

/* Adds an input's machines, and fills in their part of the survey. Returns 0 or -ENOMEM. */
int tw_merge_machines_admit(struct tw_merge_machines *machines, struct tw_survey *survey,
                            const struct tw_merge_input *input);

/* Appends the records that must come before a machine's own. */
void tw_merge_machine_introduce(const struct tw_merged_machine *machine, struct tw_span system_info,
                                struct tw_bytes *out);

void tw_merge_machines_deinit(struct tw_merge_machines *machines);
