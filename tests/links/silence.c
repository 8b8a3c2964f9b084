/* The daemon's side of the keep-alives. Its own limit is minutes, so this gives a connection less.
 */
#include <sys/socket.h>

#include "common/base/clock.h"
#include "service/transport/connection.h"
#include "tests/support/test.h"

enum {
    LIMIT_MS = 100,
    CHATTER_MS = 3 * LIMIT_MS,
};

static int peer_fd;
static uint64_t began_ms, spoke_at_ms, ended_at_ms;

static void on_end(struct tw_connection *connection) {
    (void)connection;
    ended_at_ms = tw_monotonic_ms();
}

static void keep(struct tw_connection *connection) {
    (void)connection;
}

/* Just before each poll, so that the connection hears it before any timer fires. */
static void speak(uv_prepare_t *before_poll) {
    if (tw_monotonic_ms() - began_ms >= CHATTER_MS || ended_at_ms != 0) {
        uv_close((uv_handle_t *)before_poll, NULL);
        return;
    }
    static const uint32_t empty_frame = 0;
    spoke_at_ms = tw_monotonic_ms();
    ck_assert_int_eq(write(peer_fd, &empty_frame, sizeof empty_frame), sizeof empty_frame);
}

TW_TEST(a_peer_is_dropped_once_it_falls_silent_and_not_before) {
    static const struct tw_role role = {.name = "the peer", .on_end = on_end, .free = keep};
    int ends[2];
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends), 0);
    peer_fd = ends[1];
    struct tw_loop loop = {0};
    struct tw_connections clients = {0};
    struct tw_connection connection;
    uv_prepare_t chatter;
    ck_assert_int_eq(tw_loop_init(&loop), 0);
    ck_assert(tw_connection_open(&connection, &role, &loop, &clients, ends[0]));
    began_ms = spoke_at_ms = tw_monotonic_ms();
    tw_connection_limit_silence(&connection, LIMIT_MS);
    uv_prepare_init(&loop.uv, &chatter);
    uv_prepare_start(&chatter, speak);
    tw_loop_run(&loop);
    tw_loop_deinit(&loop);
    ck_assert_uint_eq(clients.count, 0);
    ck_assert_uint_ge(ended_at_ms, spoke_at_ms + LIMIT_MS);
    ck_assert_int_eq(read(peer_fd, &(char){0}, 1), 0);
    close(peer_fd);
}
