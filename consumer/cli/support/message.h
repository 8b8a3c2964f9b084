/* What the CLI says on standard error, and how it ends. Control characters other than newlines are
 * escaped. Pass other people's text through tw_shown() first, so that it cannot add lines. */
#pragma once

#include <stdbool.h>

#include "common/base/util.h"
#include "common/text/text.h"

enum tw_exit_status {
    TW_EXIT_SUCCESS = 0,
    TW_EXIT_FAILURE = 1,
    TW_EXIT_USAGE = 2,
};

/* Lives until the end of the full expression: tw_fail("no %s", tw_shown(name).text). */
static inline struct tw_printable tw_shown(const char *text) {
    return tw_printable(tw_span_of_text(text));
}

/* "tracewire: TEXT". Returns TW_EXIT_FAILURE. */
int tw_fail(const char *format, ...) TW_PRINTF(1, 2);

/* "tracewire: warning: TEXT" */
void tw_warn(const char *format, ...) TW_PRINTF(1, 2);

/* A plain line. */
void tw_say(const char *format, ...) TW_PRINTF(1, 2);

/* Whether standard output is a terminal that has colours, and NO_COLOR is unset or empty. */
bool tw_can_show_color(void);

/* Whether standard error is a terminal on which we may redraw a line. */
bool tw_can_show_progress(void);

/* Draws a line in place of the previous one. Any other message erases it. */
void tw_progress(const char *format, ...) TW_PRINTF(1, 2);

void tw_progress_erase(void);
