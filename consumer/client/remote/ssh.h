/* The user's own ssh, as a child that runs `tracewire bridge` on the other machine. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "common/ipc/route.h"

#define TW_SSH_VARIABLE "TRACEWIRE_SSH"

struct tw_ssh {
    pid_t pid;     /* 0 for none */
    int stderr_fd; /* a file in memory, or -1 */
};

#define TW_SSH_INIT ((struct tw_ssh){.stderr_fd = -1})

/* Returns a socket to its standard input and output, or a negative errno with `error` set. */
int tw_ssh_start(struct tw_ssh *ssh, const struct tw_route *route, struct tw_error *error);

/* Once that socket has ended: says why, in ssh's own words. Waits briefly for its exit. */
int tw_ssh_explain(struct tw_ssh *ssh, const struct tw_route *route, bool was_up,
                   struct tw_error *error);

/* Ends and reaps the child, if there is one. */
void tw_ssh_deinit(struct tw_ssh *ssh);
