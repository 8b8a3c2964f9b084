/* A scripted client's connection. It reads only when the test waits for something, so it can also
 * play a client that has stalled. */
#pragma once

#include "common/ipc/frame.h"
#include "tests/service/rig/message.h"

struct reply {
    struct reply *prev, *next;
    uint64_t request_id;
    bool succeeded, has_more;
    struct tw_span result;
};

struct link {
    struct link *next; /* of all that the test has opened */
    int fd;
    struct tw_binding binding;
    uint64_t last_request_id;
    struct tw_bytes input;
    struct reply *replies; /* that no wait has taken */
    int received_fd;
    bool is_closed; /* by the service */
};

/* Connects, and binds the two ports of a producer or of a consumer. */
struct link *link_open(const char *socket_name, enum tw_port port);

struct link *link_adopt(int fd, enum tw_port port);

/* Makes the next link_open() connect as another user, or skips the test without root. */
void link_next_as(uid_t uid);

void link_close(struct link *link);

void link_close_all(void);

void link_send_raw(struct link *link, struct tw_span bytes);

/* Returns the request's id. `passed_fd` may be -1. */
uint64_t link_send(struct link *link, enum tw_method method, struct tw_span arguments,
                   int passed_fd);

/* Waits for the request's next reply. */
struct reply link_wait(struct link *link, uint64_t request_id);

/* Among what has been read so far. */
bool link_has_reply(const struct link *link, uint64_t request_id);

/* Whether the call succeeds. */
bool link_try(struct link *link, enum tw_method method, struct tw_span arguments);

/* The result of a call that must succeed. */
struct tw_span link_call(struct link *link, enum tw_method method, struct tw_span arguments);

/* The results of all replies to a request, joined. */
struct tw_span link_collect(struct link *link, uint64_t request_id);

/* A round trip: all that the service had to say before it has then been read. */
void link_sync(struct link *link);

void link_wait_closed(struct link *link);
