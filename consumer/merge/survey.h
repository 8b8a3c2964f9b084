/* The first pass over an input: which machines it has, and what it says of their names and clocks,
 * wherever in the file that stands. */
#pragma once

#include "common/base/bytes.h"
#include "consumer/merge/rewrite.h"
#include "consumer/trace/model/alignment.h"
#include "consumer/trace/model/table.h"
#include "consumer/trace/packets/records.h"

struct tw_surveyed_machine {
    struct tw_id_entry entry; /* its number in the input; the host's is 0 */
    struct tw_bytes system_info;
    struct tw_bytes alignment; /* its last MachineAlignment */
    struct tw_bytes sync;      /* its last RemoteClockSync */
    struct tw_bytes snapshot;  /* its first with a wall clock, and with BOOTTIME if any has both */
    bool has_boot_clock;

    /* Left zero for the merge. */
    struct tw_rewrite rewrite;
    size_t index;
};

/* All zeros is an empty one. */
struct tw_survey {
    struct tw_id_map machines;
    uint32_t trace_clock; /* 0 if no snapshot names one */
    bool has_flows;
};

int tw_survey_read(struct tw_survey *survey, int fd, const char *label, struct tw_error *error);

void tw_survey_deinit(struct tw_survey *survey);
