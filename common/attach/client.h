/* The asking side of wire.h. Every call blocks, for about its time-out at most, and makes a
 * connection of its own. `pid` is as the caller's /proc shows it. Nothing is sent unless that
 * process is the one that listens, since anybody can bind an abstract name.
 *
 * They return 0 or a negative errno, with `error` set:
 *   -ESRCH            no such process
 *   -ECONNREFUSED     it is not listening at that door
 *   -EPERM            it is another user's, or its namespaces cannot be entered
 *   -EADDRINUSE       another process holds its name
 *   -EPROTONOSUPPORT  it speaks another version
 *   -EALREADY         a profiler is attached already
 *   -ENOENT           from a detach: none is attached
 *   -ELIBACC          the library could not be loaded
 *   -ETIMEDOUT        no answer in time
 * or whatever the profiler returned. */
#pragma once

#include <stddef.h>

#include "common/attach/wire.h"
#include "common/base/error.h"

/* The descriptors stay the caller's. */
struct tw_attach_args {
    const char *library; /* an absolute path in the target, or with `library_fd` only a name */
    int library_fd;      /* a memfd or a file to load instead, or -1 */
    int profiler_fd;     /* handed to the profiler, or -1 */
    const void *data;
    size_t data_bytes;
    uint32_t timeout_ms;
};

struct tw_attach_info {
    uint32_t version;
    enum tw_attach_status status;
};

/* `info` may be NULL, to ask only whether the door is open. */
int tw_attach_get_version(pid_t pid, enum tw_attach_door door, uint32_t timeout_ms,
                          struct tw_attach_info *info, struct tw_error *error);

int tw_attach_attach(pid_t pid, enum tw_attach_door door, const struct tw_attach_args *args,
                     struct tw_error *error);

int tw_attach_detach(pid_t pid, enum tw_attach_door door, uint32_t timeout_ms,
                     struct tw_error *error);

/* Returns a blocking socket connected to the door, or a negative errno. */
int tw_attach_connect(pid_t pid, enum tw_attach_door door, uint32_t timeout_ms,
                      struct tw_error *error);
