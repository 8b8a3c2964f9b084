/* The part of a report that comes from a trace's samples. tw_report_print() and the JSON include it
 * by themselves. */
#pragma once

#include <stdio.h>

#include "common/base/util.h"

struct tw_report;

/* For the end of a recording: each trigger's totals and its `limit` hottest functions, then the
 * modules without symbols. Says so if there are no samples. Losses and notices are left out. */
void tw_report_print_hottest(const struct tw_report *report, size_t limit, FILE *out);
