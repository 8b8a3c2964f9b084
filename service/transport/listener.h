/* A listening socket. It hands over every pending connection each time that it is polled. */
#pragma once

#include "common/base/error.h"
#include "service/loop/loop.h"

struct tw_endpoint {
    const char *name; /* a path or "@name"; for an inherited socket, only a label */
    int inherited_fd; /* already bound, or -1 */
    mode_t mode;
    gid_t group; /* (gid_t)-1 leaves it */
};

struct tw_listener;

/* Refuses a name on which another service answers, and replaces a stale socket. `accept` takes
 * over each non-blocking connection. */
int tw_listener_new(struct tw_listener **out, struct tw_loop *loop,
                    const struct tw_endpoint *endpoint, void (*accept)(void *context, int fd),
                    void *context, struct tw_error *error);

/* Removes the socket's file, if it is still ours. Accepts NULL. */
void tw_listener_close(struct tw_listener *listener);
