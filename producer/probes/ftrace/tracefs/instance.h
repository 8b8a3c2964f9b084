/* A tracefs instance of ours: a set of ring buffers and event switches that nobody else uses.
 *
 * An instance outlives its maker, so its owner holds a lock on its folder, and only a holder of
 * that lock alters or removes it. The kernel has one tracefs, so the lock is seen from every mount
 * and pid namespace, and it ends with the process. An instance of our name that is not locked is
 * stale. */
#pragma once

#include "producer/probes/kernel/tracefs.h"

struct tw_tracefs_instance {
    char *path;
    int fd;       /* of the folder, locked */
    int guard_fd; /* when it closes, the kernel stops recording and frees the buffers */
};

/* Claims an instance that is not recording. With `must_be_new` it has the kernel's defaults.
 * Otherwise it has the best-known name that is free, and may be one that could not be removed. */
int tw_tracefs_instance_init(struct tw_tracefs_instance *instance, const struct tw_tracefs *tracefs,
                             bool must_be_new, struct tw_error *error);

/* Disables it, and removes it unless somebody has one of its files open. Accepts all zeros. */
void tw_tracefs_instance_deinit(struct tw_tracefs_instance *instance);

/* Does the same to every stale instance. */
void tw_tracefs_sweep(const struct tw_tracefs *tracefs);
