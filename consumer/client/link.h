/* The link to a service: connecting, binding, and calls matched with their replies. It knows
 * nothing of sessions. A consumer owns it, and only that consumer's thread touches it.
 *
 * Nothing here blocks but tw_link_wait(), and reply handlers run only inside tw_link_step(). Once
 * the link has failed no handler runs again. */
#pragma once

#include "common/base/backoff.h"
#include "common/base/error.h"
#include "common/ipc/frame.h"
#include "consumer/client/remote/keepalive.h"

enum tw_link_state {
    TW_LINK_DIALING,
    TW_LINK_BINDING,
    TW_LINK_UP,
    TW_LINK_FAILED,
};

/* `result` is lent for the call. */
typedef void tw_reply_handler(void *context, enum tw_reply_kind kind, struct tw_span result);

struct tw_link {
    enum tw_link_state state;
    struct tw_error error; /* why it failed */
    char *address;         /* NULL for a socket that was handed over */
    bool is_remote;        /* so it is pinged, and carries no descriptors */
    bool awaits_daemon;
    struct tw_remote *remote;
    struct tw_keepalive keepalive;
    uint64_t timeout_ms;
    uint64_t give_up_at_ms;
    uint64_t redial_at_ms;
    struct tw_backoff backoff;

    int poll_fd; /* readable when the socket or the timer is ready */
    int timer_fd;
    int socket_fd;
    uint64_t wake_at_ms; /* UINT64_MAX while the timer is idle */
    bool watches_output;

    struct tw_binding binding;
    unsigned n_ports_unbound;
    uint64_t last_request_id;
    struct tw_call *calls;
    /* While a handler runs: why the service denied that call. Whoever reports it clears the code,
     * or else the link fails with it. */
    struct tw_error refusal;
    struct tw_bytes input;
    struct tw_bytes output;
    int passed_fd; /* goes with the byte of `output` at `passed_at` */
    size_t passed_at;
};

/* Call tw_link_deinit() even after a failure. */
int tw_link_init(struct tw_link *link, uint64_t timeout_ms);

void tw_link_deinit(struct tw_link *link);

void tw_link_dial(struct tw_link *link, const char *address, bool awaits_daemon);

/* `name` is as for tw_route_parse(). `credentials` may be NULL. */
void tw_link_dial_remote(struct tw_link *link, const char *name, const char *credentials,
                         uint64_t silence_ms, bool awaits_daemon);

/* Takes over a connected socket. */
void tw_link_adopt(struct tw_link *link, int socket_fd);

/* Closes the socket. The first failure is the one that is kept. */
void tw_link_fail(struct tw_link *link, int code, const char *format, ...) TW_PRINTF(3, 4);

void tw_link_fail_malformed(struct tw_link *link, const char *what);

void tw_link_fail_no_memory(struct tw_link *link);

/* Queues a call of a method that the service has. Running out of memory fails the link. Returns
 * the request's id. */
uint64_t tw_link_call(struct tw_link *link, enum tw_method method, struct tw_message arguments,
                      tw_reply_handler *handler, void *context);

/* Ignores any further reply to a request. Not for use in that request's own handler. */
void tw_link_forget(struct tw_link *link, uint64_t request_id);

/* Takes over a descriptor to send with the next call. Only one may be on its way. */
void tw_link_pass_fd(struct tw_link *link, int fd);

/* Asks for a step no later than this monotonic time; 0 is at once. Any wake-up forgets every such
 * request, so whoever still has to wait asks again. */
void tw_link_wake_at(struct tw_link *link, uint64_t at_ms);

void tw_link_wait(struct tw_link *link, int timeout_ms);

/* Gets on with connecting, and handles one buffer of input. */
void tw_link_step(struct tw_link *link);

/* Sends as much of what is queued as the socket takes. */
void tw_link_send(struct tw_link *link);
