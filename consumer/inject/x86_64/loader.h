/* The code that a borrowed thread runs to load the library. */
#pragma once

#include "consumer/inject/job.h"
#include "consumer/inject/x86_64/thread.h"

/* Borrows a thread that is stopped at a safe point, loads the library and releases the thread. */
int tw_loader_run(struct tw_thread *thread, const struct tw_inject_job *job);
