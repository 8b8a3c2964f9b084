/* Getting the agent, or a profiler of the user's, into a process that is willing, and out again.
 * Nothing here injects. */
#pragma once

#include <stdbool.h>

#include "common/attach/client.h"
#include "consumer/cli/support/installed.h"

enum {
    TW_ATTACH_PATIENCE_MS = 5000
};

/* Returns a memfd with a copy of the agent, which a process in any mount namespace can load, or a
 * negative errno. */
int tw_agent_copy(struct tw_error *error);

/* Returns a connection to that producer socket, to be handed to an agent, or a negative errno. */
int tw_agent_connect(const char *producer_socket);

/* Returns 0 if the process has the agent, -ECONNREFUSED if it has not, or another failure. */
int tw_agent_look_for(pid_t pid, struct tw_error *error);

/* Returns 0 once the process's attach server listens, which may take asking the daemon to open it,
 * -ECONNREFUSED if it will not, or another failure. */
int tw_attach_server_reach(pid_t pid, struct tw_error *error);

/* These two borrow `service_fd`. The first takes a server that listens, and accepts -1; the second
 * takes an agent that is there. */
int tw_agent_load(pid_t pid, int service_fd, struct tw_error *error);

int tw_agent_hand_over(pid_t pid, int service_fd, struct tw_error *error);

/* Detaches whatever the attach server loaded, or else an agent that came another way. Returns
 * -ENOENT if there is neither. */
int tw_profiler_remove(pid_t pid, struct tw_error *error);
