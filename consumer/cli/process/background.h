/* Moves a recording into the background. The state is the process's, and the main thread's. */
#pragma once

#include <stdbool.h>

#include "common/base/error.h"

enum tw_placement {
    TW_FOREGROUND,
    TW_BACKGROUND,
    TW_BACKGROUND_ONCE_STARTED,
};

/* Call it before there is any thread. Returns in the process that is to record; the original
 * prints that one's id and exits. */
int tw_background_enter(enum tw_placement placement, struct tw_error *error);

/* Every data source has started, so the original process may stop waiting. Returns false in
 * the foreground. */
bool tw_background_note_start(void);
