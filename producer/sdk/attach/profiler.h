/* A profiler library in this process. These run foreign code for as long as it likes, so they are
 * called without the lock, on the thread that serves a client. */
#pragma once

#include <tracewire/profiler.h>

#include "common/attach/server.h"

struct tw_profiler {
    int (*attach)(const struct tw_profiler_request *request);
    int (*detach)(void); /* or NULL */
};

/* Nothing is ever unloaded, since a constructor may have left threads or handlers behind. */
int tw_profiler_load(struct tw_profiler *profiler, const struct tw_attach_request *request,
                     struct tw_error *error);

/* On success it has taken the request's `profiler_fd`. */
int tw_profiler_start(const struct tw_profiler *profiler, struct tw_attach_request *request,
                      struct tw_error *error);

int tw_profiler_stop(const struct tw_profiler *profiler, struct tw_error *error);
