/* Connections that never finish their handshake. */
#include <arpa/inet.h>
#include <dirent.h>

#include "common/ipc/socket.h"
#include "common/system/process.h"
#include "tests/tls/visitor.h"

enum {
    CROWD = 1000,
    MAX_FILES = 96,
};

static size_t count_descriptors(pid_t pid) {
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/fd", pid);
    DIR *folder = opendir(path);
    size_t count = 0;
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    if (folder)
        closedir(folder);
    return count;
}

static struct tw_remote_daemon start_with_few_files(const char *timeout) {
    tw_make_credentials();
    const struct tw_remote_daemon daemon =
        tw_await_remote_daemon(tw_spawn("ulimit -n %d && exec tracewired --listen 127.0.0.1:0 "
                                        "--credentials daemon --handshake-timeout %s",
                                        MAX_FILES, timeout));
    tw_run_ok("tracewire sessions"); /* so that the catalog has its files open */
    tw_process_prepare();            /* which lets this process open many */
    return daemon;
}

/* Every other one stalls within its first record. */
static void gather(int *crowd, size_t count, uint16_t port) {
    static const uint8_t start_of_hello[] = {22, 3, 1, 2, 0, 1};
    for (size_t i = 0; i < count; i++) {
        crowd[i] = tw_connect_to_port(port);
        send(crowd[i], start_of_hello, i % 2 * sizeof start_of_hello, MSG_NOSIGNAL);
    }
}

TW_TEST(an_honest_client_is_served_among_a_thousand_that_stall) {
    const struct tw_remote_daemon daemon = start_with_few_files("1h");
    const size_t at_rest = count_descriptors(daemon.process.pid);
    int crowd[CROWD];
    gather(crowd, CROWD, daemon.port);

    struct consumer *alice = remote_consumer(daemon, "alice");
    consumer_enable(alice, PLAIN_CONFIG, -1);
    ck_assert_str_eq(first_session_state(alice), "STARTED");
    tw_run_ok("tracewire status");
    link_call(alice->link, TW_RPC_FREE_BUFFERS, NOTHING);
    link_close(alice->link);

    for (size_t i = 0; i < CROWD; i++)
        close(crowd[i]);
    TW_WAIT_UNTIL(count_descriptors(daemon.process.pid) <= at_rest);
    const char *log = end_scenario(daemon.process);
    TW_ASSERT_CONTAINS(log, "too many handshakes are unfinished");
    TW_ASSERT_CONTAINS(audit_rows(), "too many handshakes are unfinished");
    ck_assert_ptr_null(strstr(log, "cannot accept"));
}

TW_TEST(descriptors_come_back_at_the_time_limit_though_nobody_hangs_up) {
    const struct tw_remote_daemon daemon = start_with_few_files("100ms");
    const size_t at_rest = count_descriptors(daemon.process.pid);
    int crowd[CROWD];
    gather(crowd, CROWD, daemon.port);
    ck_assert_int_le(read(crowd[CROWD - 1], &(char){0}, 1), 0);
    TW_WAIT_UNTIL(count_descriptors(daemon.process.pid) <= at_rest);
    TW_ASSERT_CONTAINS(tw_stop_daemon(daemon.process), "did not finish its handshake in time");
}

TW_TEST(a_crowd_from_one_host_does_not_push_out_a_slow_client_on_another) {
    const struct tw_remote_daemon daemon = start_with_few_files("1h");
    struct sockaddr_in address = {AF_INET, .sin_addr.s_addr = inet_addr("127.0.0.2")};
    const int slow = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    ck_assert_int_eq(bind(slow, (struct sockaddr *)&address, sizeof address), 0);
    address = (struct sockaddr_in){AF_INET, htons(daemon.port),
                                   .sin_addr.s_addr = inet_addr("127.0.0.1")};
    ck_assert_int_eq(connect(slow, (struct sockaddr *)&address, sizeof address), 0);

    int crowd[MAX_FILES];
    gather(crowd, MAX_FILES, daemon.port);
    await_hangup(crowd[0]);
    ck_assert_str_eq(visit_on(slow, "alice", TLS1_3_VERSION), "served");
    tw_stop_daemon(daemon.process);
}

TW_TEST(handshakes_give_way_when_others_hold_nearly_every_descriptor) {
    const struct tw_remote_daemon daemon = start_with_few_files("1h");
    struct tw_address producers;
    ck_assert_int_eq(tw_address_parse(&producers, tw_producer_socket_name()), 0);
    while (count_descriptors(daemon.process.pid) < MAX_FILES - 8)
        link_adopt(tw_socket_connect(&producers), TW_PORT_PRODUCER);
    int crowd[MAX_FILES];
    gather(crowd, MAX_FILES, daemon.port);
    ck_assert_str_eq(visit(daemon, "alice"), "served");
    end_scenario(daemon.process);
}
