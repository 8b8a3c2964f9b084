#include "consumer/client/link.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <utlist.h>

#include "common/base/random.h"
#include "common/ipc/socket.h"
#include "common/text/text.h"
#include "common/text/units.h"
#include "common/wire/reader.h"
#include "consumer/client/remote/remote.h"
#include "proto/tracewire/catalog.pb.h"

enum {
    RECEIVE_BYTES = 4 * TW_FRAME_MAX_BYTES,
    /* Perfetto's service passes its own limit with the statistics of some thousands of writers. */
    MAX_REPLY_BYTES = 32 << 20,
};

/* Bound in this order, by the requests 1 and 2. */
static const enum tw_port ports[] = {TW_PORT_CONSUMER, TW_PORT_OWN_CONSUMER};

struct tw_call {
    uint64_t request_id;
    tw_reply_handler *handler;
    void *context;
    struct tw_call *prev, *next;
};

static int watch(const struct tw_link *link, int action, int fd, uint32_t events) {
    struct epoll_event event = {.events = events};
    return epoll_ctl(link->poll_fd, action, fd, &event) < 0 ? -errno : 0;
}

int tw_link_init(struct tw_link *link, uint64_t timeout_ms) {
    *link = (struct tw_link){
        .timeout_ms = TW_MIN(timeout_ms, UINT64_MAX / TW_NS_PER_MS),
        .timer_fd = -1,
        .socket_fd = -1,
        .passed_fd = -1,
        .wake_at_ms = UINT64_MAX,
    };
    tw_backoff_init(&link->backoff, tw_random_fresh());
    link->poll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (link->poll_fd >= 0)
        link->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    return link->timer_fd < 0 ? -errno : watch(link, EPOLL_CTL_ADD, link->timer_fd, EPOLLIN);
}

void tw_link_deinit(struct tw_link *link) {
    struct tw_call *call, *next;
    DL_FOREACH_SAFE(link->calls, call, next)
        free(call);
    tw_remote_free(link->remote);
    tw_close_slot(&link->passed_fd);
    tw_close_slot(&link->socket_fd);
    tw_close_slot(&link->timer_fd);
    tw_close_slot(&link->poll_fd);
    tw_bytes_deinit(&link->input);
    tw_bytes_deinit(&link->output);
    free(link->address);
}

/* ---- Failing ---- */

void tw_link_fail(struct tw_link *link, int code, const char *format, ...) {
    if (link->state == TW_LINK_FAILED)
        return;
    link->state = TW_LINK_FAILED;
    link->error.code = code;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(link->error.text, sizeof link->error.text, format, arguments);
    va_end(arguments);
    /* Closing alone would leave it watched if a forked child holds a copy. */
    watch(link, EPOLL_CTL_DEL, link->socket_fd, 0);
    if (link->remote)
        tw_remote_hang_up(link->remote);
    tw_close_slot(&link->socket_fd);
    tw_link_wake_at(link, 0);
}

static void fail_with(struct tw_link *link, const struct tw_error *error) {
    tw_link_fail(link, error->code, "%s", error->text);
}

void tw_link_fail_no_memory(struct tw_link *link) {
    struct tw_error error;
    tw_error_no_memory(&error);
    fail_with(link, &error);
}

static struct tw_printable where(const struct tw_link *link) {
    return tw_printable(tw_span_of_text(link->address ? link->address : "(private)"));
}

/* What the user would change to reach another service. */
static const char *setting(const struct tw_link *link) {
    return link->is_remote ? "--remote" : TW_CONSUMER_SOCKET_VARIABLE;
}

static void fail_lost(struct tw_link *link) {
    struct tw_error error;
    if (link->remote)
        tw_remote_explain_loss(link->remote, where(link).text, link->state == TW_LINK_UP, &error);
    else
        tw_error_set(&error, -ECONNRESET,
                     "lost the connection to the service at %s; see its log for why, and restart "
                     "it if it has died",
                     where(link).text);
    fail_with(link, &error);
}

void tw_link_fail_malformed(struct tw_link *link, const char *what) {
    tw_link_fail(link, -EPROTO,
                 "the service at %s sent a malformed %s; check that %s names the consumer "
                 "socket of tracewired or traced%s",
                 where(link).text, what, setting(link),
                 link->remote && link->remote->route.kind == TW_ROUTE_SSH
                     ? ", and that the shell's start-up files there print nothing"
                     : "");
}

static void fail_to_dial(struct tw_link *link, int code) {
    if (code == -ECONNREFUSED)
        tw_link_fail(link, code,
                     "no tracing daemon is listening at %s; start tracewired, or set "
                     "%s to its consumer socket",
                     where(link).text, setting(link));
    else if (code == -EACCES)
        tw_link_fail(link, code,
                     "permission denied on the daemon's socket %s; run as a user who may write to "
                     "it, such as the one who started the daemon",
                     where(link).text);
    else
        tw_link_fail(link, code, "cannot connect to %s: %s; %s", where(link).text, strerror(-code),
                     tw_remedy(code, link->is_remote ? "check --remote"
                                                     : "check " TW_CONSUMER_SOCKET_VARIABLE));
}

/* ---- Time ---- */

static void set_timer(struct tw_link *link, uint64_t at_ms) {
    struct itimerspec when = {{0, 0}, {0, 0}};
    if (at_ms != UINT64_MAX) {
        when.it_value.tv_sec = (time_t)(at_ms / 1000);
        when.it_value.tv_nsec = (long)(at_ms % 1000 * TW_NS_PER_MS) + (at_ms == 0); /* 0 disarms */
    }
    link->wake_at_ms = at_ms;
    timerfd_settime(link->timer_fd, TFD_TIMER_ABSTIME, &when, NULL);
}

void tw_link_wake_at(struct tw_link *link, uint64_t at_ms) {
    if (at_ms < link->wake_at_ms)
        set_timer(link, at_ms);
}

void tw_link_wait(struct tw_link *link, int timeout_ms) {
    struct epoll_event event;
    epoll_wait(link->poll_fd, &event, 1, timeout_ms);
}

/* ---- Connecting ---- */

void tw_link_adopt(struct tw_link *link, int socket_fd) {
    link->socket_fd = socket_fd;
    link->state = TW_LINK_BINDING;
    link->n_ports_unbound = TW_COUNT(ports);
    for (size_t i = 0; i < TW_COUNT(ports); i++)
        tw_frame_put_bind(&link->output, ++link->last_request_id, ports[i]);
    const int rc = watch(link, EPOLL_CTL_ADD, socket_fd, EPOLLIN);
    if (rc < 0)
        fail_to_dial(link, rc);
    tw_link_wake_at(link, 0);
}

static void redial_later(struct tw_link *link, uint64_t now_ms) {
    link->redial_at_ms = TW_MIN(now_ms + tw_backoff_next_ms(&link->backoff), link->give_up_at_ms);
}

static void try_remote(struct tw_link *link, uint64_t now_ms) {
    struct tw_error error;
    const int fd = tw_remote_connect(link->remote, &error);
    if (fd >= 0) {
        tw_link_adopt(link, fd);
    } else if (fd == -EAGAIN) {
        tw_link_wake_at(link, link->remote->dial.move_on_at_ms);
    } else if (fd == -ECONNREFUSED && link->awaits_daemon && now_ms < link->give_up_at_ms) {
        tw_remote_hang_up(link->remote);
        redial_later(link, now_ms);
    } else {
        fail_with(link, &error);
    }
}

static void try_to_connect(struct tw_link *link, uint64_t now_ms) {
    if (link->remote && link->remote->route.kind != TW_ROUTE_SOCKET) {
        try_remote(link, now_ms);
        return;
    }
    struct tw_address address;
    const int rc = tw_address_parse(&address, link->address);
    if (rc < 0) {
        tw_link_fail(link, rc, "cannot use the consumer socket '%s': %s", where(link).text,
                     tw_address_problem(rc));
        return;
    }
    const int fd = tw_socket_connect(&address);
    const bool is_absent = fd == -ENOENT || fd == -ECONNREFUSED;
    if (fd >= 0)
        tw_link_adopt(link, fd);
    else if (fd == -EAGAIN || (is_absent && link->awaits_daemon && now_ms < link->give_up_at_ms))
        redial_later(link, now_ms);
    else
        fail_to_dial(link, is_absent ? -ECONNREFUSED : fd);
}

void tw_link_dial(struct tw_link *link, const char *address, bool awaits_daemon) {
    link->awaits_daemon = awaits_daemon;
    link->address = strdup(address);
    if (!link->address)
        tw_link_fail_no_memory(link);
    tw_link_wake_at(link, 0);
}

void tw_link_dial_remote(struct tw_link *link, const char *name, const char *credentials,
                         uint64_t silence_ms, bool awaits_daemon) {
    link->is_remote = true;
    link->keepalive = (struct tw_keepalive){.period_ms = TW_MIN(silence_ms, UINT32_MAX) / 3 + 1,
                                            .give_up_at_ms = UINT64_MAX};
    tw_link_dial(link, name, awaits_daemon);
    struct tw_error error;
    if (tw_remote_new(&link->remote, name, credentials, link->poll_fd, &error) < 0)
        fail_with(link, &error);
}

static void keep_deadline(struct tw_link *link, uint64_t now_ms) {
    const bool awaits_redial = link->state == TW_LINK_DIALING && link->redial_at_ms > now_ms;
    if (now_ms >= link->give_up_at_ms)
        tw_link_fail(link, -ETIMEDOUT,
                     "the service at %s did not answer within %s; check %swhether it is stopped "
                     "or overloaded, or restart it",
                     where(link).text, tw_format_duration(link->timeout_ms * TW_NS_PER_MS).text,
                     link->is_remote ? "the network, and " : "");
    else
        tw_link_wake_at(link, awaits_redial ? link->redial_at_ms : link->give_up_at_ms);
}

static void handle_binding(struct tw_link *link, const perfetto_Frame *frame) {
    const size_t index = TW_COUNT(ports) - link->n_ports_unbound;
    if (!frame->has_bind_reply || frame->request_id != index + 1) {
        tw_link_fail_malformed(link, "greeting");
        return;
    }
    tw_binding_learn(&link->binding, ports[index], &frame->bind_reply);
    if (!tw_binding_has(&link->binding, TW_RPC_ENABLE_TRACING))
        tw_link_fail(link, -EPROTO,
                     "the service at %s does not serve consumers; check that "
                     "%s does not name its producer socket",
                     where(link).text, setting(link));
    else if (--link->n_ports_unbound == 0)
        link->state = TW_LINK_UP;
}

/* ---- Calls ---- */

uint64_t tw_link_call(struct tw_link *link, enum tw_method method, struct tw_message arguments,
                      tw_reply_handler *handler, void *context) {
    struct tw_call *call = malloc(sizeof *call);
    if (!call) {
        tw_link_fail_no_memory(link);
        return 0;
    }
    *call = (struct tw_call){
        .request_id = ++link->last_request_id, .handler = handler, .context = context};
    DL_APPEND(link->calls, call);
    tw_frame_put_call(&link->output, &link->binding, call->request_id, method, arguments);
    return call->request_id;
}

void tw_link_forget(struct tw_link *link, uint64_t request_id) {
    struct tw_call *call;
    DL_SEARCH_SCALAR(link->calls, call, request_id, request_id);
    if (call)
        DL_DELETE(link->calls, call);
    free(call);
}

void tw_link_pass_fd(struct tw_link *link, int fd) {
    link->passed_fd = fd;
    link->passed_at = link->output.size;
}

/* Returns whether the socket may take more. */
static bool send_piece(struct tw_link *link) {
    struct tw_span piece = tw_bytes_span(&link->output);
    const bool precedes_fd = link->passed_fd >= 0 && link->passed_at > 0;
    if (precedes_fd)
        piece.size = link->passed_at;
    const ssize_t sent =
        link->remote ? tw_remote_send(link->remote, link->socket_fd, piece)
                     : tw_socket_send(link->socket_fd, piece, precedes_fd ? -1 : link->passed_fd);
    if (sent == -EPIPE || sent == -ECONNRESET)
        link->output.size = 0; /* what the service sent before it left is still to be read */
    else if (sent < 0 && sent != -EAGAIN && link->remote)
        fail_lost(link);
    else if (sent < 0 && sent != -EAGAIN)
        tw_link_fail(link, (int)sent, "cannot send to the service at %s: %s", where(link).text,
                     strerror((int)-sent));
    if (sent < 0)
        return false;
    tw_bytes_remove_front(&link->output, (size_t)sent);
    if (precedes_fd)
        link->passed_at -= (size_t)sent;
    else
        tw_close_slot(&link->passed_fd);
    return true;
}

void tw_link_send(struct tw_link *link) {
    if (link->output.failed)
        tw_link_fail_no_memory(link);
    while (link->socket_fd >= 0 && link->output.size > 0 && send_piece(link))
        continue;
    const bool has_more =
        link->output.size > 0 && (!link->remote || tw_remote_awaits_room(link->remote));
    if (link->socket_fd >= 0 && has_more != link->watches_output)
        watch(link, EPOLL_CTL_MOD, link->socket_fd, EPOLLIN | (has_more ? EPOLLOUT : 0));
    link->watches_output = has_more;
}

static void note_refusal(struct tw_link *link, struct tw_span reply) {
    const int32_t code = (int32_t)tw_wire_find(reply, tracewire_Refusal_code_tag).value;
    const struct tw_span reason = tw_wire_find(reply, tracewire_Refusal_reason_tag).bytes;
    if (reason.size == 0)
        return;
    TW_AUTO_BYTES struct tw_bytes text = {0};
    tw_text_append_printable(&text, reason);
    tw_error_set(&link->refusal, code == -EDQUOT ? -EDQUOT : -EACCES, "%.*s",
                 TW_SPAN_FORMAT(tw_bytes_span(&text)));
}

static void handle_reply(struct tw_link *link, const perfetto_Frame *frame) {
    struct tw_call *call;
    DL_SEARCH_SCALAR(link->calls, call, request_id, frame->request_id);
    if (!call)
        return;
    const perfetto_InvokeMethodReply *reply = &frame->invoke_reply;
    const enum tw_reply_kind kind = !reply->success   ? TW_REPLY_FAILED
                                    : reply->has_more ? TW_REPLY_MORE
                                                      : TW_REPLY_LAST;
    if (kind == TW_REPLY_FAILED)
        note_refusal(link, reply->reply_proto);
    call->handler(call->context, kind,
                  link->refusal.code < 0 ? (struct tw_span){0} : reply->reply_proto);
    if (link->refusal.code < 0)
        fail_with(link, &link->refusal);
    link->refusal.code = 0;
    if (kind != TW_REPLY_MORE) {
        DL_DELETE(link->calls, call);
        free(call);
    }
}

static void handle_frame(struct tw_link *link, struct tw_span body) {
    perfetto_Frame frame = {0};
    if (!tw_message_decode(TW_MESSAGE(perfetto_Frame, &frame), body)) {
        tw_link_fail_malformed(link, "frame");
        return;
    }
    if (link->state == TW_LINK_BINDING)
        handle_binding(link, &frame);
    else
        handle_reply(link, &frame);
    tw_message_release(TW_MESSAGE(perfetto_Frame, &frame));
}

static void handle_input(struct tw_link *link) {
    struct tw_span rest = tw_bytes_span(&link->input), body;
    while (link->state != TW_LINK_FAILED) {
        const enum tw_frame_status status = tw_frame_take_within(MAX_REPLY_BYTES, &rest, &body);
        if (status == TW_FRAME_PARTIAL)
            break;
        if (status == TW_FRAME_OVERSIZE)
            tw_link_fail_malformed(link, "frame");
        else if (body.size > 0)
            handle_frame(link, body);
    }
    tw_bytes_remove_front(&link->input, link->input.size - rest.size);
}

static void receive(struct tw_link *link) {
    uint8_t *room = tw_bytes_reserve(&link->input, RECEIVE_BYTES);
    if (!room) {
        tw_link_fail_no_memory(link);
        return;
    }
    const ssize_t received =
        link->remote ? tw_remote_receive(link->remote, link->socket_fd, room, RECEIVE_BYTES)
                     : tw_socket_receive(link->socket_fd, room, RECEIVE_BYTES, NULL);
    if (received > 0) {
        link->input.size += (size_t)received;
        tw_keepalive_note_input(&link->keepalive);
        handle_input(link);
        if (link->remote && tw_remote_has_input(link->remote))
            tw_link_wake_at(link, 0);
    } else if (received != -EAGAIN) {
        fail_lost(link);
    }
}

/* Nothing waits for the reply: any input will do. Perfetto's service has no Ping. */
static void ping(struct tw_link *link) {
    const enum tw_method method =
        tw_binding_has(&link->binding, TW_RPC_PING) ? TW_RPC_PING : TW_RPC_QUERY_CAPABILITIES;
    tw_frame_put_call(&link->output, &link->binding, ++link->last_request_id, method,
                      TW_NO_MESSAGE);
    tw_link_send(link);
    tw_keepalive_note_ping(&link->keepalive, tw_monotonic_ms());
}

/* `now_ms` is from before the latest look for input. */
static void keep_alive(struct tw_link *link, uint64_t now_ms) {
    const struct tw_keepalive *keepalive = &link->keepalive;
    if (now_ms >= keepalive->give_up_at_ms)
        tw_link_fail(link, -ECONNRESET,
                     "the daemon at %s has fallen silent; check the network, and whether the "
                     "daemon is stopped",
                     where(link).text);
    else if (now_ms >= keepalive->ping_at_ms)
        ping(link);
    tw_link_wake_at(link, TW_MIN(keepalive->ping_at_ms, keepalive->give_up_at_ms));
}

void tw_link_step(struct tw_link *link) {
    const uint64_t now_ms = tw_monotonic_ms();
    if (now_ms >= link->wake_at_ms)
        set_timer(link, UINT64_MAX);
    if (link->give_up_at_ms == 0) /* counted from here, as the caller may be slow to dispatch */
        link->give_up_at_ms = now_ms + link->timeout_ms;
    if (link->state == TW_LINK_DIALING && now_ms >= link->redial_at_ms)
        try_to_connect(link, now_ms);
    if (link->state == TW_LINK_BINDING)
        tw_link_send(link);
    if (link->socket_fd >= 0)
        receive(link);
    if (link->state == TW_LINK_DIALING || link->state == TW_LINK_BINDING)
        keep_deadline(link, now_ms);
    else if (link->state == TW_LINK_UP && link->is_remote)
        keep_alive(link, now_ms);
}
