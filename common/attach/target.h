/* What a client must learn from /proc to reach a process in other namespaces. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "common/base/error.h"

struct tw_attach_target {
    pid_t pid;       /* of the process, even if it was named by one of its threads */
    pid_t inner_pid; /* in its own pid namespace */
    uint64_t pid_namespace;
    bool has_other_network;
    bool has_other_users;
    uid_t trusted_uid; /* its user namespace's root, or else its own user, as we see them */
};

int tw_attach_target_find(struct tw_attach_target *target, pid_t pid, struct tw_error *error);

/* An unconnected socket in the target's network namespace, which is where abstract names live. */
int tw_attach_target_socket(const struct tw_attach_target *target, struct tw_error *error);
