#include "tests/fuzz/service/stage.h"

#include <fcntl.h>

#include "common/config/config.h"
#include "common/ipc/socket.h"
#include "tests/fuzz/fuzz.h"

enum {
    MAX_TURNS = 64, /* a timer with a short period would keep the loop busy for ever */
    QUIET_TURNS = 2,
    FDS_WATCHED = 64,
};

static size_t count_fds(void) {
    size_t count = 0;
    for (int fd = 0; fd < FDS_WATCHED; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

void stage_open(struct stage *stage) {
    const struct tw_service_options options = {.limits = {.max_sessions = 4,
                                                          .max_producers = 8,
                                                          .user = {.connections = 4,
                                                                   .producers = 4,
                                                                   .sessions = 3,
                                                                   .buffer_bytes = 4 * TW_MIB,
                                                                   .shared_bytes = TW_MIB}}};
    uv_default_loop(); /* libuv keeps some descriptors from its first use on */
    *stage = (struct stage){.n_fds_before = count_fds()};
    for (size_t i = 0; i < TW_COUNT(stage->clients); i++)
        stage->clients[i].fd = -1;
    struct tw_error error;
    TW_FUZZ_CHECK(tw_service_init(&stage->service, &options, &error) == 0);
}

static void connect_client(struct stage *stage, enum seat seat) {
    int ends[2];
    TW_FUZZ_CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) == 0);
    stage->clients[seat].fd = ends[0];
    struct tw_service *service = &stage->service;
    const struct tw_principal user = tw_principal_of_uid(geteuid() + 1 + (seat == SEAT_BYSTANDER));
    TW_FUZZ_CHECK(user.role == TW_ROLE_RECORDER);
    if (seat >= SEAT_CONSUMER) {
        struct tw_peer peer = {.fd = ends[1], .principal = user, .pid = getpid()};
        tw_serve_consumer(&service->broker, &service->consumers, &peer);
        return;
    }
    const size_t n_before = service->producers.count;
    tw_service_adopt(service, seat == SEAT_RELAY ? TW_PEER_REMOTE_PRODUCER : TW_PEER_PRODUCER,
                     ends[1]);
    if (service->producers.count > n_before)
        service->producers.list->prev->principal = user; /* before it has said anything */
}

void stage_send(struct stage *stage, enum seat seat, struct tw_span bytes, int passed_fd) {
    if (stage->clients[seat].fd < 0)
        connect_client(stage, seat);
    tw_socket_send(stage->clients[seat].fd, bytes, passed_fd);
}

void stage_hang_up(struct stage *stage, enum seat seat) {
    struct stage_client *client = &stage->clients[seat];
    tw_close_slot(&client->fd);
    tw_bytes_deinit(&client->input);
    tw_region_deinit(&client->memory);
    tw_region_deinit(&client->ledger);
}

static void check_frames(struct stage *stage, enum seat seat) {
    struct tw_bytes *input = &stage->clients[seat].input;
    struct tw_span rest = tw_bytes_span(input), body;
    enum tw_frame_status status;
    while ((status = tw_frame_take(&rest, &body)) == TW_FRAME_WHOLE) {
        perfetto_Frame frame = {0};
        TW_FUZZ_CHECK(tw_message_decode(TW_MESSAGE(perfetto_Frame, &frame), body));
        TW_FUZZ_CHECK(frame.has_bind_reply + frame.has_invoke_reply + frame.has_request_error == 1);
        stage->n_successes[seat] += frame.bind_reply.success || frame.invoke_reply.success;
        if (stage->on_reply)
            stage->on_reply(seat, &frame);
        tw_message_release(TW_MESSAGE(perfetto_Frame, &frame));
    }
    TW_FUZZ_CHECK(status == TW_FRAME_PARTIAL);
    tw_bytes_remove_front(input, input->size - rest.size);
}

/* Returns whether anything had come. */
static bool receive(struct stage *stage, enum seat seat) {
    static uint8_t block[TW_FRAME_MAX_BYTES];
    struct stage_client *client = &stage->clients[seat];
    TW_AUTO_CLOSE int fd = -1;
    const ssize_t got =
        client->fd < 0 ? 0 : tw_socket_receive(client->fd, block, sizeof block, &fd);
    if (got <= 0)
        return false;
    if (fd >= 0) {
        tw_region_deinit(&client->memory);
        TW_FUZZ_CHECK(tw_region_adopt(&client->memory, fd, TW_MIB) == 0);
    }
    tw_bytes_append(&client->input, block, (size_t)got);
    check_frames(stage, seat);
    return true;
}

void stage_settle(struct stage *stage) {
    struct tw_loop *loop = &stage->service.loop;
    uv_ref((uv_handle_t *)&loop->before_poll); /* libuv skips a loop that has no socket yet */
    for (int turn = 0, n_quiet = 0; turn < MAX_TURNS && n_quiet < QUIET_TURNS; turn++) {
        uv_run(&loop->uv, UV_RUN_NOWAIT);
        bool is_busy = loop->due || loop->ready;
        for (enum seat seat = 0; seat <= SEAT_BYSTANDER; seat++)
            is_busy |= receive(stage, seat);
        n_quiet = is_busy ? 0 : n_quiet + 1;
    }
    uv_unref((uv_handle_t *)&loop->before_poll);
}

void stage_skip_time(struct stage *stage) {
    if (stage->service.loop.waiting)
        tw_timer_start(stage->service.loop.waiting, 0);
}

void stage_close(struct stage *stage, bool is_under_clients) {
    TW_AUTO_BYTES struct tw_bytes ping = {0};
    stage_put_call(&ping, TW_RPC_PING, tw_span_of_text(""), true);
    stage_send(stage, SEAT_BYSTANDER, tw_bytes_span(&ping), -1);
    stage_settle(stage);
    TW_FUZZ_CHECK(stage->n_successes[SEAT_BYSTANDER] == 1);

    if (is_under_clients) {
        tw_service_stop(&stage->service);
        stage_settle(stage);
    }
    for (enum seat seat = 0; seat <= SEAT_BYSTANDER; seat++)
        stage_hang_up(stage, seat);
    stage_settle(stage);
    if (!is_under_clients)
        tw_service_stop(&stage->service);
    tw_service_run(&stage->service);
    TW_FUZZ_CHECK(count_fds() == stage->n_fds_before);
}

void stage_put_call(struct tw_bytes *out, enum tw_method method, struct tw_span arguments,
                    bool wants_reply) {
    perfetto_Frame frame = {.has_invoke = true, .invoke.args_proto = arguments};
    TW_SET(frame, request_id, wants_reply ? method + 1 : TW_NO_REPLY);
    TW_SET(frame.invoke, service_id, tw_method_port(method) + 1);
    TW_SET(frame.invoke, method_id, method + 1);
    TW_SET(frame.invoke, drop_reply, !wants_reply);
    tw_frame_put(out, &frame);
}

void stage_put_config(struct tw_bytes *out, const char *text) {
    struct tw_error error;
    TW_FUZZ_CHECK(tw_config_load_text(tw_span_of_text(text), "seed", out, NULL, &error) == 0);
}
