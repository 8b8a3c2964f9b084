/* The host's standard streams, written so that the host is none the worse. Any thread may print. */
#pragma once

#include "proto/span.h"

/* Call once, before anything is printed. */
void tw_output_note_streams(void);

/* `fd` is 1 or 2. The line is dropped if that is no longer the file that was noted, or does not
 * take it. Safe in a signal handler, and not a cancellation point; it may change errno. */
void tw_output_print(int fd, struct tw_span line);
