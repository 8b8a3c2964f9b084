/* Moves a recording into the background. The state is the process's, and the main thread's. */
#pragma once

#include <stdbool.h>

#include "common/base/error.h"

enum tw_placement {
    TW_FOREGROUND,
    TW_BACKGROUND, /* once it is set up */
    TW_BACKGROUND_ONCE_STARTED,
};

/* Call it before there is any thread. Returns in the process that is to record; the original
 * prints that one's id, waits for one of the two notes below, and exits. */
int tw_background_enter(enum tw_placement placement, struct tw_error *error);

/* The service has accepted the config, or is not to be asked for a while. */
void tw_background_note_set_up(void);

/* Every data source has started, so the original process may stop waiting. Returns false in
 * the foreground. */
bool tw_background_note_start(void);
