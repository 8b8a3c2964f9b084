#include "tests/bench/service/clients/link.h"

#include <err.h>
#include <errno.h>
#include <poll.h>
#include <sys/epoll.h>

#include "common/ipc/socket.h"

enum {
    PATIENCE_MS = 60000
};

static void wait_for(const struct link *link, short event) {
    if (poll(&(struct pollfd){.fd = link->fd, .events = event}, 1, PATIENCE_MS) != 1)
        errx(1, "the service does not answer");
}

static void send_all(const struct link *link, const struct tw_bytes *frame) {
    if (frame->failed)
        errx(1, "a request is too large");
    for (size_t done = 0; done < frame->size;) {
        const ssize_t sent =
            tw_socket_send(link->fd, tw_span_of(frame->data + done, frame->size - done), -1);
        if (sent == -EAGAIN)
            wait_for(link, POLLOUT);
        else if (sent < 0)
            errx(1, "cannot send to the service: %s", strerror((int)-sent));
        else
            done += (size_t)sent;
    }
}

static void handle_frame(struct link *link, struct tw_span body) {
    perfetto_Frame frame = {0};
    if (!tw_message_decode(TW_MESSAGE(perfetto_Frame, &frame), body))
        errx(1, "the service sent a malformed frame");
    if (frame.has_bind_reply)
        tw_binding_learn(&link->binding, (enum tw_port)(frame.request_id - 1), &frame.bind_reply);
    else if (!frame.invoke_reply.success)
        errx(1, "the service failed a request");
    else
        link->on_reply(link, &(struct reply){frame.request_id, frame.invoke_reply.has_more,
                                             frame.invoke_reply.reply_proto});
    if (frame.request_id == link->awaited_id && !frame.invoke_reply.has_more)
        link->awaited_id = 0;
    tw_message_release(TW_MESSAGE(perfetto_Frame, &frame));
}

static void receive(struct link *link) {
    uint8_t block[TW_FRAME_MAX_BYTES];
    int fd;
    const ssize_t got = tw_socket_receive(link->fd, block, sizeof block, &fd);
    if (got == -EAGAIN)
        return;
    if (got <= 0)
        errx(1, "the service hung up");
    if (fd >= 0)
        link->received_fd = fd;
    tw_bytes_append(&link->input, block, (size_t)got);
    if (link->input.failed)
        errx(1, "out of memory");
    struct tw_span rest = tw_bytes_span(&link->input), body;
    while (tw_frame_take(&rest, &body) == TW_FRAME_WHOLE)
        handle_frame(link, body);
    tw_bytes_remove_front(&link->input, link->input.size - rest.size);
}

void link_serve(struct link *link) {
    wait_for(link, POLLIN);
    receive(link);
}

static void await_reply(struct link *link, uint64_t request_id) {
    for (link->awaited_id = request_id; link->awaited_id != 0;)
        link_serve(link);
}

void link_open(struct link *link, const char *socket_name, enum tw_port port,
               void (*on_reply)(struct link *, const struct reply *)) {
    struct tw_address address;
    int fd = tw_address_parse(&address, socket_name);
    if (fd < 0 || (fd = tw_socket_connect(&address)) < 0)
        errx(1, "cannot connect to %s: %s", socket_name, strerror(-fd));
    /* The first request's id tells its reply which port was bound. */
    *link = (struct link){
        .fd = fd, .last_request_id = port + 1, .received_fd = -1, .on_reply = on_reply};
    TW_AUTO_BYTES struct tw_bytes frame = {0};
    tw_frame_put_bind(&frame, link->last_request_id, port);
    send_all(link, &frame);
    await_reply(link, link->last_request_id);
}

void link_close(struct link *link) {
    tw_close_slot(&link->fd);
    tw_bytes_deinit(&link->input);
}

static void send_call(const struct link *link, uint64_t request_id, enum tw_method method,
                      struct tw_message arguments) {
    TW_AUTO_BYTES struct tw_bytes frame = {0};
    tw_frame_put_call(&frame, &link->binding, request_id, method, arguments);
    send_all(link, &frame);
}

uint64_t link_send(struct link *link, enum tw_method method, struct tw_message arguments) {
    send_call(link, ++link->last_request_id, method, arguments);
    return link->last_request_id;
}

void link_post(struct link *link, enum tw_method method, struct tw_message arguments) {
    send_call(link, TW_NO_REPLY, method, arguments);
}

void link_call(struct link *link, enum tw_method method, struct tw_message arguments) {
    await_reply(link, link_send(link, method, arguments));
}

static int watched_links(void) {
    static int epoll_fd = -1;
    if (epoll_fd < 0)
        epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    return epoll_fd;
}

void link_watch(struct link *link) {
    if (epoll_ctl(watched_links(), EPOLL_CTL_ADD, link->fd,
                  &(struct epoll_event){.events = EPOLLIN, .data.ptr = link}) < 0)
        err(1, "cannot watch a connection");
}

void links_serve_until(const bool *is_done) {
    while (!*is_done) {
        struct epoll_event events[64];
        const int count = epoll_wait(watched_links(), events, TW_COUNT(events), PATIENCE_MS);
        if (count <= 0)
            errx(1, "the service does not answer");
        for (int i = 0; i < count; i++)
            receive(events[i].data.ptr);
    }
}
