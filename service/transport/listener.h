/* A listening socket. A local one hands over every pending connection each time that it is polled;
 * one on a network only a few, so that a flood leaves the loop time for everybody else. */
#pragma once

#include "common/base/error.h"
#include "common/ipc/network.h"
#include "service/loop/loop.h"

struct tw_endpoint {
    const char *name; /* a path, "@name" or HOST:PORT; for an inherited socket, only a label */
    int inherited_fd; /* already bound, or -1 */
    mode_t mode;
    gid_t group; /* (gid_t)-1 leaves it */
};

struct tw_listener_events {
    void (*accept)(void *context, int fd);    /* takes over a non-blocking connection */
    void (*refuse)(void *context, uid_t uid); /* an abstract socket's mode has kept it out */
    bool (*free_descriptor)(void *context);   /* when there are none left; whether it could */
};

struct tw_listener;

/* Refuses a name on which another service answers, and replaces a stale socket. An abstract socket
 * has no file, so its mode and group are applied to each peer's credentials. */
int tw_listener_new(struct tw_listener **out, struct tw_loop *loop,
                    const struct tw_endpoint *endpoint, struct tw_listener_events events,
                    void *context, struct tw_error *error);

/* The same, on HOST:PORT. */
int tw_listener_new_on_network(struct tw_listener **out, struct tw_loop *loop, const char *name,
                               struct tw_listener_events events, void *context,
                               struct tw_error *error);

/* The address that a network listener is bound to, which tells what port 0 became. */
struct tw_tcp_name tw_listener_name(const struct tw_listener *listener);

/* Removes the socket's file, if it is still ours. Accepts NULL. */
void tw_listener_close(struct tw_listener *listener);
