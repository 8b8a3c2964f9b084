/* The serving side of wire.h, for the SDK and for the agent. It blocks, so it belongs on a thread
 * of its own, which waits for the listener to be readable and then calls tw_attach_serve(). It
 * needs only libc, allocates nothing and raises no signal. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/attach/wire.h"
#include "common/base/error.h"

/* An ATTACH that has been verified. The server closes the descriptors after the handler returns:
 * a handler that keeps one sets its field to -1. */
struct tw_attach_request {
    const char *library; /* an absolute path, or with `library_fd` only a name */
    int library_fd;      /* or -1 */
    int profiler_fd;     /* or -1 */
    const void *data;
    size_t data_bytes;
    uint32_t timeout_ms;
    uid_t client_uid;
};

/* The functions return 0, or a negative errno with `error` set; the client gets both. */
struct tw_attach_handler {
    int (*attach)(void *user, struct tw_attach_request *request, struct tw_error *error);
    int (*detach)(void *user, struct tw_error *error);

    /* Optional. Says that the server now holds `fd`, or is about to close it or has given it to
     * attach(), for an owner that closes such descriptors in a forked child. At most three are
     * held at once. */
    void (*hold)(void *user, int fd, bool is_held);
    void *user;
};

struct tw_attach_server {
    struct tw_attach_handler handler;
    enum tw_attach_status status; /* starts as zero; tw_attach_serve() moves it */
};

/* Returns a listening socket, non-blocking and close-on-exec, or a negative errno: -EADDRINUSE if
 * the name is taken. */
int tw_attach_listen(enum tw_attach_door door);

/* Accepts one client, if one is waiting, and answers its request. The client gets a second in all;
 * the handler takes what it takes. Needs 48 KiB of stack. Returns the enum tw_attach_type of a
 * request that succeeded, 0 if there was none, or a negative errno if accept() failed, after which
 * the caller should pause. */
int tw_attach_serve(struct tw_attach_server *server, int listener);

/* The two halves of tw_attach_serve(), for an owner that must not block where it listens. The first
 * returns a client or a negative errno, such as -EAGAIN. The second takes that client over. */
int tw_attach_accept(int listener);
int tw_attach_answer(struct tw_attach_server *server, int client);
