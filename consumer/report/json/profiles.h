/* The `profiles` of the report for scripts. */
#pragma once

#include "consumer/report/report.h"

/* A new reference, or NULL when memory is short. */
json_t *tw_profiles_json(const struct tw_report *report);
