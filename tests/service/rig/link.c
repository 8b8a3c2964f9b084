#include "tests/service/rig/link.h"

#include <errno.h>
#include <poll.h>
#include <sys/stat.h>
#include <utlist.h>

#include "common/ipc/socket.h"

static uid_t next_uid;
static struct link *links;

static void wait_for(const struct link *link, short events) {
    if (poll(&(struct pollfd){.fd = link->fd, .events = events}, 1, TW_TEST_PATIENCE_MS) != 1)
        ck_abort_msg("the service has gone silent");
}

static void file_frame(struct link *link, struct tw_span body) {
    body = JOIN(body);
    const struct tw_span result = bytes_in(body, 6);
    struct reply *reply = tw_test_keep(malloc(sizeof *reply));
    *reply = (struct reply){.request_id = number_in(body, 2),
                            .succeeded = number_in(result, 1),
                            .has_more = number_in(result, 2),
                            .result = result.data ? bytes_in(result, 3) : body};
    DL_APPEND(link->replies, reply);
}

static void receive(struct link *link) {
    wait_for(link, POLLIN);
    uint8_t block[65536];
    int fd;
    const ssize_t got = tw_socket_receive(link->fd, block, sizeof block, &fd);
    link->is_closed = got <= 0;
    if (fd >= 0)
        link->received_fd = fd;
    tw_bytes_append(&link->input, block, got > 0 ? (size_t)got : 0);
    struct tw_span rest = tw_bytes_span(&link->input), body;
    enum tw_frame_status status;
    while ((status = tw_frame_take(&rest, &body)) == TW_FRAME_WHOLE)
        file_frame(link, body);
    if (status == TW_FRAME_OVERSIZE)
        ck_abort_msg("the service sent a frame past the limit");
    tw_bytes_remove_front(&link->input, link->input.size - rest.size);
    if (link->input.size == 0)
        tw_bytes_deinit(&link->input);
}

static void transmit(struct link *link, struct tw_span bytes, int passed_fd) {
    while (bytes.size > 0) {
        wait_for(link, POLLOUT);
        const ssize_t sent = tw_socket_send(link->fd, bytes, passed_fd);
        if (sent == -EAGAIN)
            continue;
        if (sent < 0)
            return; /* the next wait finds the connection closed */
        bytes = tw_span_of(bytes.data + sent, bytes.size - (size_t)sent);
        passed_fd = -1;
    }
}

void link_send_raw(struct link *link, struct tw_span bytes) {
    transmit(link, bytes, -1);
}

static uint64_t send_frame(struct link *link, struct tw_span content, int passed_fd) {
    link->last_request_id++;
    const struct tw_span body = JOIN(number_field(2, link->last_request_id), content);
    transmit(link, JOIN(tw_span_of(&(uint32_t){(uint32_t)body.size}, 4), body), passed_fd);
    return link->last_request_id;
}

uint64_t link_send(struct link *link, enum tw_method method, struct tw_span arguments,
                   int passed_fd) {
    return send_frame(
        link,
        bytes_field(5, JOIN(number_field(1, link->binding.port_ids[tw_method_port(method)]),
                            number_field(2, link->binding.method_ids[method]),
                            bytes_field(3, arguments))),
        passed_fd);
}

static struct reply *find_reply(const struct link *link, uint64_t request_id) {
    struct reply *reply;
    LL_SEARCH_SCALAR(link->replies, reply, request_id, request_id);
    return reply;
}

bool link_has_reply(const struct link *link, uint64_t request_id) {
    return find_reply(link, request_id) != NULL;
}

struct reply link_wait(struct link *link, uint64_t request_id) {
    struct reply *reply;
    while (!(reply = find_reply(link, request_id))) {
        if (link->is_closed)
            ck_abort_msg("the service closed the connection");
        receive(link);
    }
    DL_DELETE(link->replies, reply);
    return *reply;
}

bool link_try(struct link *link, enum tw_method method, struct tw_span arguments) {
    return link_wait(link, link_send(link, method, arguments, -1)).succeeded;
}

struct tw_span link_collect(struct link *link, uint64_t request_id) {
    struct tw_bytes results = {0};
    for (struct reply reply = {.has_more = true}; reply.has_more;) {
        reply = link_wait(link, request_id);
        if (!reply.succeeded)
            ck_abort_msg("request %d failed", (int)request_id);
        tw_bytes_append(&results, reply.result.data, reply.result.size);
    }
    tw_test_keep(results.data);
    return tw_bytes_span(&results);
}

struct tw_span link_call(struct link *link, enum tw_method method, struct tw_span arguments) {
    return link_collect(link, link_send(link, method, arguments, -1));
}

void link_sync(struct link *link) {
    const bool is_producer = tw_binding_has(&link->binding, TW_RPC_SYNC);
    link_call(link, is_producer ? TW_RPC_SYNC : TW_RPC_QUERY_CAPABILITIES, NOTHING);
}

void link_wait_closed(struct link *link) {
    while (!link->is_closed)
        receive(link);
}

static void bind_port(struct link *link, enum tw_port port) {
    const uint64_t id = send_frame(link, bytes_field(3, text_field(1, tw_port_name(port))), -1);
    perfetto_BindServiceReply reply = {0};
    const struct tw_message message = TW_MESSAGE(perfetto_BindServiceReply, &reply);
    if (!tw_message_decode(message, bytes_in(link_wait(link, id).result, 4)))
        ck_abort_msg("malformed bind reply");
    tw_binding_learn(&link->binding, port, &reply);
    tw_message_release(message);
}

struct link *link_adopt(int fd, enum tw_port port) {
    if (fd < 0)
        ck_abort_msg("cannot connect: %s", strerror(-fd));
    struct link *link = tw_test_keep(malloc(sizeof *link));
    *link = (struct link){.fd = fd, .received_fd = -1};
    LL_PREPEND(links, link);
    bind_port(link, port);
    bind_port(link, port == TW_PORT_PRODUCER ? TW_PORT_OWN_PRODUCER : TW_PORT_OWN_CONSUMER);
    return link;
}

void link_next_as(uid_t uid) {
    if (geteuid() != 0)
        tw_test_skip("root, to connect as another user");
    next_uid = uid;
}

struct link *link_open(const char *socket_name, enum tw_port port) {
    struct tw_address address;
    const uid_t uid = next_uid;
    next_uid = 0;
    /* The other user gets at the socket through the test's folder, whatever lies above it. */
    if (uid != 0) {
        ck_assert(chmod(".", 0711) == 0 && chmod(socket_name, 0666) == 0 && seteuid(uid) == 0);
        socket_name = strrchr(socket_name, '/') + 1;
    }
    const int fd =
        tw_address_parse(&address, socket_name) < 0 ? -EINVAL : tw_socket_connect(&address);
    if (uid != 0)
        ck_assert(seteuid(0) == 0);
    return link_adopt(fd, port);
}

void link_close(struct link *link) {
    tw_close_slot(&link->fd);
}

void link_close_all(void) {
    for (struct link *link = links; link; link = link->next)
        link_close(link);
}
