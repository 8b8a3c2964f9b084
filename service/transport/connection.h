/* One client's socket: frames in, frames out. What they mean is for calls.h.
 *
 * Nothing here blocks, and sending never calls back: output is queued and written after the next
 * poll. A client that does not read stops being read from, and what is pushed to it is
 * bounded. A client that has gone is read to the end first, so its last frames count. */
#pragma once

#include "common/ipc/frame.h"
#include "common/tls/tls.h"
#include "service/access/principal.h"
#include "service/loop/loop.h"

enum {
    TW_MAX_RECEIVED_FDS = 4
};

/* A connected, non-blocking socket, and who is at its other end. */
struct tw_peer {
    int fd;
    struct tw_tls *tls; /* past its handshake; NULL on a plain socket */
    struct tw_principal principal;
    int32_t pid;
};

/* As the kernel names it. Over TCP that is nobody: TW_NO_UID, with only an address. */
struct tw_peer tw_peer_of_socket(int fd);

void tw_peer_close(struct tw_peer *peer);

struct tw_call;
struct tw_connection;

/* What kind of client it is. */
struct tw_role {
    const char *name;
    enum tw_port ports[2];
    bool goes_last;          /* its requests wait until all producers' earlier input is handled */
    bool may_be_handed_over; /* one process may connect for another, which speaks first */
    size_t max_pushed_bytes; /* sent unasked since it last kept up */
    bool may_miss_pushes;    /* past that; otherwise it is dropped */
    /* False fails the call. Otherwise the role replies, now or later. */
    bool (*handle)(struct tw_connection *connection, const struct tw_call *call);
    void (*on_room)(struct tw_connection *connection); /* optional */
    /* Optional: who the client says it is, in a SetPeerIdentity frame. */
    void (*on_identity)(struct tw_connection *connection, struct tw_span claim);
    /* Optional: it is being dropped for the service's own want of memory or descriptors. */
    void (*on_shortage)(struct tw_connection *connection);
    void (*on_end)(struct tw_connection *connection);
    void (*free)(struct tw_connection *connection); /* later, when libuv has let go */
};

/* The connections of one role. */
struct tw_connections {
    struct tw_connection *list;
    size_t count;
};

/* Embedded in the role's own struct. */
struct tw_connection {
    struct tw_connection *prev, *next;
    struct tw_connections *clients;
    const struct tw_role *role;
    struct tw_loop *loop;
    int fd;
    struct tw_tls *tls; /* or NULL */
    struct tw_principal principal;
    int32_t pid;          /* 0 if the peer is outside our pid namespace */
    struct ucred speaker; /* the process that it was handed to, or all zeros */

    uv_poll_t poll;
    int polled_events;
    struct tw_timer turn; /* dispatches and writes */
    struct tw_timer silence;
    uint64_t max_silence_ms, heard_at_ms;
    struct tw_bytes input, output;
    size_t n_sent, n_pushed;
    int received_fds[TW_MAX_RECEIVED_FDS];
    size_t n_received_fds;
    int fd_to_send;
    size_t fd_offset; /* in `output` */

    bool has_input;    /* read, and waiting for its turn */
    bool is_paused;    /* by the role */
    bool is_answering; /* inside the role's `handle` */
    bool is_at_end;    /* of its input */
    bool is_deaf;      /* it can no longer be written to */
    bool is_doomed;    /* to be dropped on its next turn */
    bool was_malformed, knows_speaker;
};

/* Takes over the socket, and handles whatever it already holds. On any failure the role's `free`
 * is called, and the result is false. */
bool tw_connection_adopt(struct tw_connection *connection, const struct tw_role *role,
                         struct tw_loop *loop, struct tw_connections *clients,
                         struct tw_peer *peer);

/* The same, for the peer of a plain socket. */
bool tw_connection_open(struct tw_connection *connection, const struct tw_role *role,
                        struct tw_loop *loop, struct tw_connections *clients, int fd);

/* Not from inside one of the role's callbacks. */
void tw_connection_close(struct tw_connection *connection);

/* Holds back, or lets through, the requests that follow. */
void tw_connection_pause(struct tw_connection *connection, bool is_paused);

/* Drops the client once it has sent nothing for so long while it was free to. For one that is known
 * to ping: TCP's keep-alives are answered by a frozen proxy as by a live one. */
void tw_connection_limit_silence(struct tw_connection *connection, uint64_t limit_ms);

/* Whether so little is queued that a stream may add more. If not, `on_room` will be called. */
bool tw_connection_has_room(const struct tw_connection *connection);

bool tw_connection_is_drained(const struct tw_connection *connection);

/* Drained, and safe to close: TCP gives up what it still holds if the peer writes after that. */
bool tw_connection_is_delivered(const struct tw_connection *connection);

/* The oldest descriptor that the client has passed, now the caller's, or -1. */
int tw_connection_take_fd(struct tw_connection *connection);

/* Takes over a descriptor, to go with the next frame. At most one may be on its way. */
void tw_connection_attach_fd(struct tw_connection *connection, int fd);

/* Drops a client whose request could not be served for want of memory. Left connected, it might
 * wait for ever; this way it can begin again. */
void tw_connection_drop_for_memory(struct tw_connection *connection);

/* Call after appending frames to `output` directly. */
void tw_connection_queued(struct tw_connection *connection);

/* An answer may be of any size, but what is pushed unasked must not pile up without end. */
bool tw_connection_may_push(struct tw_connection *connection);

/* Logs a warning: who the client is, then `what`. */
void tw_connection_complain(const struct tw_connection *connection, const char *what);
