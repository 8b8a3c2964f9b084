/* A command that has its process, and so its pid, but waits to be let into its program. Whatever
 * watches that pid then misses nothing. If we end first, the command never runs. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "common/base/error.h"

/* All zeros is none. */
struct tw_held_command {
    pid_t pid;
    int gate_fd;
    const char *name; /* borrowed */
};

/* Call it before there is any thread or signal handler. The command gets our standard streams, and
 * is told where producers connect. It may get the agent too. */
int tw_held_command_fork(struct tw_held_command *held, char *const *argv,
                         const char *producer_socket, bool preloads_agent, struct tw_error *error);

/* Returns its pid, which is now the caller's to reap, or the negative errno of its exec. */
pid_t tw_held_command_release(struct tw_held_command *held, struct tw_error *error);

/* Ends and reaps one that was not released. */
void tw_held_command_deinit(struct tw_held_command *held);
