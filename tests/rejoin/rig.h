/* A detached session, which outlives its daemon, with the test's own process as the producer. */
#pragma once

#include "tests/sources/rig.h"

/* Starts a daemon, and the session in it. */
struct tw_process start_detached(const char *config);

/* Starts the next daemon, and waits until this process has handed over to it. */
struct tw_process restart(void);

struct consumer *attach(void);
