/* The built-in interceptor "console", which prints each track event as a line. It works on the
 * thread that wrote the event, perhaps in a signal handler, and only in that thread's state. */
#pragma once

#include <tracewire.h>

extern const struct tw_interceptor_options tw_console;

/* Notes which files the standard streams are, since no other is ever written. Only the first call
 * counts. */
void tw_console_note_streams(void);
