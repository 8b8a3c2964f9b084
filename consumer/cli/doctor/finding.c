#include "consumer/cli/doctor/finding.h"

#include <stdarg.h>
#include <stdio.h>

TW_PRINTF(3, 0)
static struct tw_finding finding_of(enum tw_verdict verdict, const char *fix, const char *format,
                                    va_list arguments) {
    struct tw_finding finding = {.verdict = verdict};
    snprintf(finding.fix, sizeof finding.fix, "%s", fix);
    vsnprintf(finding.text, sizeof finding.text, format, arguments);
    return finding;
}

struct tw_finding tw_finding_ok(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const struct tw_finding finding = finding_of(TW_VERDICT_OK, "", format, arguments);
    va_end(arguments);
    return finding;
}

struct tw_finding tw_finding_limited(const char *fix, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const struct tw_finding finding = finding_of(TW_VERDICT_LIMITED, fix, format, arguments);
    va_end(arguments);
    return finding;
}

struct tw_finding tw_finding_broken(const char *fix, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const struct tw_finding finding = finding_of(TW_VERDICT_BROKEN, fix, format, arguments);
    va_end(arguments);
    return finding;
}
