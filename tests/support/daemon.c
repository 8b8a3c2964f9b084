#include "tests/support/daemon.h"

#include <signal.h>

#include "common/ipc/socket.h"
#include "tests/support/perfetto.h"

static bool is_listening(const char *name) {
    struct tw_address address;
    ck_assert_int_eq(tw_address_parse(&address, name), 0);
    TW_AUTO_CLOSE int fd = tw_socket_connect(&address);
    return fd >= 0;
}

static struct tw_process await_sockets(struct tw_process daemon) {
    TW_WAIT_UNTIL(is_listening(tw_producer_socket_name()) &&
                  is_listening(tw_consumer_socket_name()));
    return daemon;
}

struct tw_process tw_start_daemon(const char *flags) {
    return await_sockets(tw_spawn("exec tracewired %s", flags));
}

const char *tw_stop_daemon(struct tw_process daemon) {
    return TW_ASSERT_STATUS(tw_signal_and_wait(daemon, SIGTERM), 0).err;
}

struct tw_process tw_start_traced(void) {
    tw_require_perfetto();
    return await_sockets(tw_spawn("exec traced"));
}
