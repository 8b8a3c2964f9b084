/* A client's connection to either service. Only Perfetto's ports are used, so both get the same
 * requests. Any failure ends the program. */
#pragma once

#include "common/ipc/frame.h"

struct reply {
    uint64_t request_id;
    bool has_more;
    struct tw_span result; /* valid until the link next receives */
};

struct link {
    int fd;
    struct tw_binding binding;
    uint64_t last_request_id;
    struct tw_bytes input;
    int received_fd;
    uint64_t awaited_id; /* of a link_call(), until it is answered */
    void (*on_reply)(struct link *link, const struct reply *reply);
};

void link_open(struct link *link, const char *socket_name, enum tw_port port,
               void (*on_reply)(struct link *, const struct reply *));

void link_close(struct link *link);

/* Returns the request's id. */
uint64_t link_send(struct link *link, enum tw_method method, struct tw_message arguments);

/* Asks for no reply. */
void link_post(struct link *link, enum tw_method method, struct tw_message arguments);

/* Serves this link alone until the call has been answered. */
void link_call(struct link *link, enum tw_method method, struct tw_message arguments);

/* Waits for some input, and hands on the replies that it completes. */
void link_serve(struct link *link);

/* Adds the link to those that links_serve_until() serves. */
void link_watch(struct link *link);

void links_serve_until(const bool *is_done);
