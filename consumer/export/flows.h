/* Links the slices that share a flow id, in the order of time. The steps of one flow can be a whole
 * file apart, so they wait on disk, in a temporary database that also sorts them. */
#pragma once

#include "consumer/export/format.h"
#include "consumer/trace/scratch/database.h"

/* Set `format`, and leave the rest zero. */
struct tw_flow_steps {
    struct tw_format *format;
    sqlite3 *db; /* NULL until the first step */
    sqlite3_stmt *insert;
};

/* These return as the format's functions do. */
int tw_flow_steps_add(struct tw_flow_steps *steps, struct tw_span details, struct tw_flow_end end);

int tw_flow_steps_link(struct tw_flow_steps *steps);

void tw_flow_steps_deinit(struct tw_flow_steps *steps);
