/* A tracewire-probes of our own, for as long as one recording needs it. The main thread owns it,
 * since it is that thread's end which would take the probes along. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "common/base/error.h"
#include "proto/span.h"

/* Whether the program's file gives it more than we have. */
bool tw_probes_are_privileged(void);

/* Starts it as a filter between these two, with the debug folders of a SamplerConfig. Returns its
 * pid, which is the caller's to reap, or a negative errno. `may_speak` is as below. */
pid_t tw_probes_spawn_resolver(int input_fd, int output_fd, struct tw_span settings, bool may_speak,
                               struct tw_error *error);

/* All zeros is none. */
struct tw_probes {
    pid_t pid;
};

/* Starts the program beside our own, and returns once the service knows its data sources.
 * `producer_socket` is NULL for the daemon's. Unless `may_speak`, it gets no standard error. */
int tw_probes_start(struct tw_probes *probes, const char *producer_socket, bool may_speak,
                    struct tw_error *error);

/* Ends and reaps it, if there is one. Fails if it had ended early, or had to be killed. */
int tw_probes_stop(struct tw_probes *probes, struct tw_error *error);
