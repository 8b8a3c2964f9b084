#include "tests/rejoin/stand_in.h"

#include <poll.h>

#include "common/ipc/frame.h"
#include "common/ipc/socket.h"

/* Of a Frame. */
enum {
    REQUEST_ID = 2,
    BIND = 3,
    BIND_REPLY = 4,
    CALL = 5,
    CALL_REPLY = 6,
};

struct stand_in *stand_in_open(void) {
    struct stand_in *service = tw_test_keep(calloc(1, sizeof *service));
    struct tw_address address;
    ck_assert_int_eq(tw_address_parse(&address, tw_producer_socket_name()), 0);
    service->listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    ck_assert_int_eq(bind(service->listener, (struct sockaddr *)&address.un, address.size), 0);
    ck_assert_int_eq(listen(service->listener, 8), 0);
    service->rejoins = true;
    return service;
}

static void await_input(int fd) {
    ck_assert_int_eq(poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, TW_TEST_PATIENCE_MS), 1);
}

void stand_in_accept(struct stand_in *service) {
    await_input(service->listener);
    service->fd = accept4(service->listener, NULL, NULL, SOCK_CLOEXEC);
    tw_bytes_clear(&service->input);
    service->calls = "";
    service->run++;
}

void stand_in_hang_up(struct stand_in *service) {
    tw_close_slot(&service->fd);
}

/* Empty at the end of the stream. Earlier mappings stay, for the test to look at. */
static struct tw_span next_frame(struct stand_in *service) {
    struct tw_span rest, body;
    while (rest = tw_bytes_span(&service->input), tw_frame_take(&rest, &body) != TW_FRAME_WHOLE) {
        uint8_t piece[4096];
        TW_AUTO_CLOSE int passed_fd = -1;
        await_input(service->fd);
        const ssize_t size = tw_socket_receive(service->fd, piece, sizeof piece, &passed_fd);
        if (size <= 0)
            return NOTHING;
        tw_bytes_append(&service->input, piece, (size_t)size);
        struct tw_region region;
        if (passed_fd >= 0 && tw_region_adopt(&region, passed_fd, TW_SHM_MAX_BYTES) == 0)
            *(region.size == sizeof(struct tw_ledger) ? &service->ledger : &service->memory) =
                region;
    }
    const struct tw_span frame = JOIN(body);
    tw_bytes_remove_front(&service->input, service->input.size - rest.size);
    return frame;
}

static void send_frame(const struct stand_in *service, uint64_t request_id,
                       struct tw_span content) {
    const struct tw_span body = JOIN(number_field(REQUEST_ID, request_id), content);
    const uint32_t size = (uint32_t)body.size;
    tw_socket_send(service->fd, JOIN(tw_span_of(&size, sizeof size), body), -1);
}

static void reply(const struct stand_in *service, uint64_t request_id, struct tw_span result) {
    send_frame(service, request_id,
               bytes_field(CALL_REPLY, JOIN(number_field(1, true),
                                            number_field(2, request_id == service->commands_id),
                                            bytes_field(3, result))));
}

static void answer_bind(const struct stand_in *service, struct tw_span frame) {
    const enum tw_port port =
        tw_span_is(bytes_in(bytes_in(frame, BIND), 1), tw_port_name(TW_PORT_PRODUCER))
            ? TW_PORT_PRODUCER
            : TW_PORT_OWN_PRODUCER;
    struct tw_span answer = JOIN(number_field(1, true), number_field(2, port + 1U));
    for (enum tw_method method = 0; method < TW_N_METHODS; method++)
        if (tw_method_port(method) == port)
            answer = JOIN(answer, bytes_field(3, JOIN(number_field(1, method + 1U),
                                                      text_field(2, tw_method_name(method)))));
    send_frame(service, number_in(frame, REQUEST_ID), bytes_field(BIND_REPLY, answer));
}

/* The session and its buffer keep their ids, and each instance has a new one. */
static void set_up_and_start(const struct stand_in *service) {
    const struct tw_span config =
        JOIN(text_field(1, SOURCE), number_field(2, 3), number_field(4, 7));
    const struct tw_span instance = JOIN(number_field(1, service->run), bytes_field(2, config));
    reply(service, service->commands_id, bytes_field(6, instance));
    reply(service, service->commands_id, bytes_field(1, instance));
}

static void answer(struct stand_in *service, uint64_t id, enum tw_method method,
                   struct tw_span arguments) {
    switch (method) {
    case TW_RPC_INITIALIZE_CONNECTION:
        reply(service, id, number_field(1, true));
        break;
    case TW_RPC_ATTACH_LEDGER:
        service->offer = arguments;
        reply(service, id,
              JOIN(number_field(2, STAND_IN_LINEAGE), number_field(3, service->run),
                   number_field(4, service->rejoins && arguments.size > 0)));
        break;
    case TW_RPC_GET_ASYNC_COMMAND:
        service->commands_id = id;
        break;
    case TW_RPC_REGISTER_DATA_SOURCE:
        if (tw_span_is(bytes_in(bytes_in(arguments, 1), 1), SOURCE))
            set_up_and_start(service);
        break;
    case TW_RPC_SYNC:
        reply(service, id, NOTHING);
        break;
    default:
        break;
    }
}

bool stand_in_step(struct stand_in *service) {
    const struct tw_span frame = next_frame(service);
    if (frame.size == 0)
        return false;
    if (count_in(frame, BIND) > 0) {
        answer_bind(service, frame);
        return true;
    }
    const enum tw_method method = (enum tw_method)(number_in(bytes_in(frame, CALL), 2) - 1);
    const struct tw_span arguments = bytes_in(bytes_in(frame, CALL), 3);
    if (method != TW_RPC_COMMIT_DATA)
        service->calls = tw_text("%s%s ", service->calls, tw_method_name(method));
    for (size_t i = 0; method == TW_RPC_COMMIT_DATA && i < count_in(arguments, 1); i++)
        service->calls = tw_text("%s#%u ", service->calls,
                                 (unsigned)number_in(nth_in(arguments, 1, i).bytes, 1));
    answer(service, number_in(frame, REQUEST_ID), method, arguments);
    return method != TW_RPC_SYNC;
}

void stand_in_await(struct stand_in *service, const char *text) {
    TW_WAIT_UNTIL(strstr(service->calls, text) || (stand_in_step(service), false));
}

const char *stand_in_serve(struct stand_in *service) {
    stand_in_accept(service);
    while (stand_in_step(service))
        continue;
    return service->calls;
}
