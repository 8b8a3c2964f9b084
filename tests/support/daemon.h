/* A tracing service on the test's own sockets. */
#pragma once

#include "tests/support/process.h"

/* Starts tracewired with these flags, and waits until it listens. */
struct tw_process tw_start_daemon(const char *flags);

/* Ends it, and checks that it ends cleanly. Returns its log. */
const char *tw_stop_daemon(struct tw_process daemon);

/* Starts Perfetto's traced in its place, or skips the test. End it with tw_signal_and_wait(). */
struct tw_process tw_start_traced(void);
