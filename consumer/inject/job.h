/* One injection, as the part that is particular to an architecture gets it. */
#pragma once

#include <sys/types.h>

#include "common/base/error.h"
#include "proto/span.h"

#define TW_INJECTED_NAME "libtracewire-agent.so"

struct tw_inject_job {
    pid_t pid;
    struct tw_span library;
    const char *entry;
    uint32_t timeout_ms;
    struct tw_error *error;
    int result;
};

/* May return with a thread still traced, and relies on the caller's exit to let that go. */
int tw_inject_job_run(const struct tw_inject_job *job);
