/* Who can reach the daemon when it has not been asked to listen on a network. */
#include <grp.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "common/ipc/socket.h"
#include "tests/service/rig/scenario.h"

enum {
    OTHER_GID = 12345,
    TRACING_GID = 1,
};

static bool is_answered(void) {
    struct tw_address address;
    tw_address_parse(&address, tw_consumer_socket_name());
    const int fd = tw_socket_connect(&address);
    uint8_t storage[128];
    struct tw_bytes request = tw_bytes_fixed(storage, sizeof storage);
    tw_frame_put_bind(&request, 1, TW_PORT_CONSUMER);
    return fd >= 0 && tw_socket_send(fd, tw_bytes_span(&request), -1) > 0 &&
           poll(&(struct pollfd){fd, .events = POLLIN}, 1, TW_TEST_PATIENCE_MS) == 1 &&
           tw_socket_receive(fd, storage, sizeof storage, NULL) > 0;
}

static bool serves_user_in(gid_t primary, gid_t further) {
    const pid_t child = fork();
    if (child == 0)
        _exit(setgroups(1, &further) < 0 || setgid(primary) < 0 || setuid(OTHER_UID) < 0
                  ? 2
                  : is_answered());
    int status;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert(WIFEXITED(status) && WEXITSTATUS(status) < 2);
    return WEXITSTATUS(status);
}

TW_TEST_ROWS(the_consumer_socket_is_for_the_owner_and_a_chosen_group, 2) {
    if (geteuid() != 0)
        tw_test_skip("root");
    ck_assert_int_eq(chmod(".", 0755), 0);
    setenv(TW_CONSUMER_SOCKET_VARIABLE,
           row == 0 ? "consumer.sock" : tw_text("@tracewire-test-%d", getpid()), true);
    struct tw_process daemon = tw_start_daemon("");
    ck_assert(!serves_user_in(OTHER_GID, TRACING_GID));
    ck_assert(!serves_user_in(0, 0));
    tw_stop_daemon(daemon);

    daemon = tw_start_daemon(tw_text("--consumer-group %s", getgrgid(TRACING_GID)->gr_name));
    ck_assert(serves_user_in(TRACING_GID, OTHER_GID));
    ck_assert(serves_user_in(OTHER_GID, TRACING_GID));
    ck_assert(!serves_user_in(OTHER_GID, OTHER_GID));
    tw_stop_daemon(daemon);
}

static void hand_down(const char *variable, const void *address, socklen_t size) {
    const int fd = socket(((const struct sockaddr *)address)->sa_family, SOCK_STREAM, 0);
    ck_assert_int_eq(bind(fd, address, size), 0);
    setenv(variable, tw_text("%d", fd), true);
}

static void hand_down_local(const char *variable, const char *name) {
    struct tw_address address;
    ck_assert_int_eq(tw_address_parse(&address, name), 0);
    hand_down(variable, &address.un, address.size);
}

static struct tw_process start_heir(void) {
    tw_write_file("log", "");
    const struct tw_process daemon = {fork(), "log", "log"};
    if (daemon.pid == 0)
        _exit(execlp("sh", "sh", "-c", "exec tracewired 2>log", NULL));
    return daemon;
}

TW_TEST(an_inherited_abstract_socket_is_not_open_to_all) {
    if (geteuid() != 0)
        tw_test_skip("root");
    setenv(TW_CONSUMER_SOCKET_VARIABLE, tw_text("@tracewire-test-%d", getpid()), true);
    hand_down_local("ANDROID_SOCKET_traced_producer", "inherited");
    hand_down_local("ANDROID_SOCKET_traced_consumer", tw_consumer_socket_name());
    const struct tw_process daemon = start_heir();
    TW_WAIT_UNTIL(is_answered());
    ck_assert(!serves_user_in(OTHER_GID, OTHER_GID));
    TW_ASSERT_CONTAINS(tw_run_ok("tracewire sessions audit"), "not open to this user");
    tw_stop_daemon(daemon);
}

TW_TEST(an_inherited_port_is_refused) {
    const struct sockaddr_in port = {AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    hand_down_local("ANDROID_SOCKET_traced_producer", "inherited");
    hand_down("ANDROID_SOCKET_traced_consumer", &port, sizeof port);
    const struct tw_process daemon = start_heir();
    int status;
    ck_assert_int_eq(waitpid(daemon.pid, &status, 0), daemon.pid);
    ck_assert(WIFEXITED(status) && WEXITSTATUS(status) == 1);
    TW_ASSERT_CONTAINS(tw_read_file("log", NULL), "traced_consumer is a network socket");
}

TW_TEST(a_variable_alone_opens_no_port) {
    struct tw_outcome outcome = tw_run(TW_PRODUCER_SOCKET_VARIABLE "=127.0.0.1:0 tracewired");
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(outcome, 1).err, "pass --enable-relay-endpoint");
    outcome = tw_run(TW_CONSUMER_SOCKET_VARIABLE "=127.0.0.1:0 tracewired --enable-relay-endpoint");
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(outcome, 1).err, "it is a network address");
}
