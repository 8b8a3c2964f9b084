/* What one of the doctor's checks has found. */
#pragma once

#include "common/base/util.h"

enum tw_verdict {
    TW_VERDICT_OK,
    TW_VERDICT_LIMITED, /* something is unavailable, which not everybody needs */
    TW_VERDICT_BROKEN,  /* something is set up wrongly */
};

struct tw_finding {
    enum tw_verdict verdict;
    char text[1200];
    char fix[400]; /* empty if all is well */
};

struct tw_finding tw_finding_ok(const char *format, ...) TW_PRINTF(1, 2);

struct tw_finding tw_finding_limited(const char *fix, const char *format, ...) TW_PRINTF(2, 3);

struct tw_finding tw_finding_broken(const char *fix, const char *format, ...) TW_PRINTF(2, 3);
