/* Shows how far the reading of a file has come, if standard error is a terminal and the work lasts.
 * A thread watches the descriptor's offset, so the code that reads need not know. */
#pragma once

#include "common/base/util.h"

struct tw_progress_watch;

#define TW_AUTO_PROGRESS __attribute__((unused)) TW_AUTO(tw_progress_stop)

/* Draws "VERB NAME: 42% of 1.20 GiB". NULL if nothing is to be shown. Stop it before closing `fd`,
 * and before writing to a standard output that may be the same terminal. */
struct tw_progress_watch *tw_progress_watch(int fd, const char *verb, const char *name);

/* Erases the line, and sets the slot to NULL, which it accepts. */
void tw_progress_stop(struct tw_progress_watch **slot);
