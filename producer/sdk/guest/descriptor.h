/* A socket or file of ours in a process that may close any descriptor and reuse its number. The
 * inode tells whether the number is still ours. All zeros is none. Safe in a signal handler. */
#pragma once

#include <sys/types.h>

#include "proto/span.h"

struct tw_descriptor {
    bool is_set;
    int fd;
    dev_t device;
    ino_t inode;
};

/* Takes `fd` over, even on failure, and moves it to a high number if one is free. A negative
 * `fd` is an error code, and is returned. */
int tw_descriptor_take(struct tw_descriptor *descriptor, int fd);

/* The number if it is still ours, else -1. Ask before each use. */
int tw_descriptor_check(const struct tw_descriptor *descriptor);

/* As tw_socket_send(), but not a cancellation point. Returns -EBADF if the socket is gone. */
ssize_t tw_descriptor_send(const struct tw_descriptor *descriptor, struct tw_span data,
                           int passed_fd);

void tw_descriptor_close(struct tw_descriptor *descriptor);
