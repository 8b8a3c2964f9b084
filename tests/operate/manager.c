/* The daemons under a service manager: sockets that it holds, and readiness that it awaits. */
#include <fcntl.h>
#include <poll.h>

#include "common/ipc/socket.h"
#include "tests/cli/rig.h"
#ifdef TW_HAS_FLEET
#include "tests/fleet_rig/rig.h"
#endif

static int bind_socket(const char *name, int type) {
    struct tw_address address;
    ck_assert_int_eq(tw_address_parse(&address, name), 0);
    const int fd = socket(AF_UNIX, type | SOCK_CLOEXEC, 0);
    ck_assert_int_eq(bind(fd, (struct sockaddr *)&address.un, address.size), 0);
    return fd;
}

static void expect_state(int notify_fd, const char *expected) {
    char state[64] = {0};
    ck_assert_int_eq(poll(&(struct pollfd){notify_fd, POLLIN, 0}, 1, TW_TEST_PATIENCE_MS), 1);
    ck_assert_int_gt(read(notify_fd, state, sizeof state - 1), 0);
    ck_assert_str_eq(state, expected);
}

static bool is_silent(int notify_fd) {
    return poll(&(struct pollfd){notify_fd, POLLIN, 0}, 1, 0) == 0;
}

static struct tw_process activate(const char *names, const char *flags) {
    if (tw_run("command -v systemd-socket-activate").status != 0)
        tw_test_skip("systemd-socket-activate");
    const struct tw_process manager =
        tw_spawn("exec systemd-socket-activate -l $PERFETTO_CONSUMER_SOCK_NAME -l "
                 "$PERFETTO_PRODUCER_SOCK_NAME"
                 " --fdname=%s -E TRACEWIRE_STATE_DIR -E NOTIFY_SOCKET=$PWD/notify"
                 " -E PERFETTO_PRODUCER_SOCK_NAME=unused -E PERFETTO_CONSUMER_SOCK_NAME=unused "
                 "tracewired %s",
                 names, flags);
    TW_WAIT_UNTIL(tw_has_printed(manager, "producer.sock as 4"));
    return manager;
}

TW_TEST(the_first_client_starts_the_daemon_and_is_served) {
    TW_AUTO_CLOSE int notify = bind_socket("notify", SOCK_DGRAM);
    const struct tw_process daemon = activate("consumer:producer", "");
    ck_assert(is_silent(notify));
    tw_run_ok("tracewire start kept");
    expect_state(notify, "READY=1");
    tw_run_ok("cli_emit 100 && tracewire stop kept -o trace");
    ck_assert_uint_eq(tw_count_events("trace"), 100);

    ck_assert_ptr_null(strstr(tw_stop_daemon(daemon), "SocketGroup="));
    expect_state(notify, "STOPPING=1");
    tw_run_ok("test -S producer.sock && test -S consumer.sock && test ! -e unused");
}

TW_TEST(a_group_flag_is_not_ignored_in_silence) {
    const struct tw_process daemon = activate("consumer:producer", "--consumer-group root");
    tw_run_ok("tracewire status");
    TW_ASSERT_CONTAINS(tw_stop_daemon(daemon), "set SocketGroup= and SocketMode=");
}

static const char *const wrong_names[] = {"producer:producer", "consumer:tracewired.socket"};

TW_TEST_ROWS(sockets_are_never_guessed_at, TW_COUNT(wrong_names)) {
    TW_AUTO_CLOSE int notify = bind_socket("notify", SOCK_DGRAM);
    const struct tw_process daemon = activate(wrong_names[row], "");
    TW_ASSERT_STATUS(tw_run("tracewire status"), 1);
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_wait(daemon), 1).err, "set FileDescriptorName=");
    expect_state(notify, "STOPPING=1");
}

TW_TEST(sockets_meant_for_an_ancestor_are_left_alone) {
    setenv("LISTEN_PID", tw_text("%d", getpid()), 1);
    setenv("LISTEN_FDS", "2", 1);
    TW_ASSERT_CONTAINS(tw_stop_daemon(tw_start_daemon("")), "consumer.sock for consumers");
}

/* tw_spawn() passes on no descriptors. */
static struct tw_process start_on(int producer_fd, int consumer_fd) {
    tw_write_file("log", "");
    const pid_t pid = fork();
    if (pid == 0) {
        /* Out of the way first, as they may be 3 or 4 themselves. */
        const int producer = fcntl(producer_fd, F_DUPFD_CLOEXEC, 5);
        const int consumer = fcntl(consumer_fd, F_DUPFD_CLOEXEC, 5);
        dup2(producer, 3);
        dup2(consumer, 4);
        execlp("sh", "sh", "-c",
               "LISTEN_PID=$$ LISTEN_FDS=2 LISTEN_FDNAMES=producer:consumer exec tracewired 2>log",
               NULL);
        _exit(EXIT_FAILURE);
    }
    return (struct tw_process){pid, "/dev/null", "log"};
}

TW_TEST_ROWS(a_restart_keeps_the_buffers_and_turns_no_client_away, 2) {
    TW_AUTO_CLOSE int producer = bind_socket(tw_producer_socket_name(), SOCK_STREAM);
    TW_AUTO_CLOSE int consumer = bind_socket(tw_consumer_socket_name(), SOCK_STREAM);
    ck_assert(listen(producer, 16) == 0 && listen(consumer, 16) == 0);
    setenv("TRACEWIRE_RUNTIME_DIR", "run", 1);
    struct tw_process daemon = start_on(producer, consumer);
    tw_run_ok("tracewire start kept && cli_emit 100");
    tw_await_producers(0);
    tw_signal_and_wait(daemon, row ? SIGKILL : SIGTERM);

    const struct tw_process late = tw_spawn("exec cli_emit 11");
    ck_assert_int_eq(poll(&(struct pollfd){producer, POLLIN, 0}, 1, TW_TEST_PATIENCE_MS), 1);
    daemon = start_on(producer, consumer);
    TW_ASSERT_STATUS(tw_wait(late), 0);
    tw_run_ok("tracewire stop kept -o trace");
    ck_assert_uint_eq(tw_count_events("trace"), 111);
    tw_stop_daemon(daemon);
}

TW_TEST(the_daemon_and_the_probes_say_when_they_are_ready) {
    const char *name = tw_text("@tracewire-test-notify-%d", getpid());
    TW_AUTO_CLOSE int notify = bind_socket(name, SOCK_DGRAM);
    tw_run_ok("mkdir configs && echo 'buffers { size_kb: 64 }' >configs/always.cfg");
    const struct tw_process daemon =
        tw_spawn("NOTIFY_SOCKET=%s exec tracewired --config-dir configs", name);
    expect_state(notify, "READY=1");
    ck_assert(tw_has_printed(daemon, "started session 'always'"));
    const struct tw_process probes = tw_spawn("NOTIFY_SOCKET=%s exec tracewire-probes", name);
    expect_state(notify, "READY=1");
    TW_WAIT_UNTIL(strstr(tw_run_ok("tracewire status"), "linux.sys_stats"));
    TW_ASSERT_STATUS(tw_signal_and_wait(probes, SIGTERM), 0);
    tw_stop_daemon(daemon);
}

TW_TEST(a_manager_that_has_gone_costs_only_a_warning) {
    setenv("NOTIFY_SOCKET", "gone", 1);
    TW_ASSERT_CONTAINS(tw_stop_daemon(tw_start_daemon("")), "warning: cannot send READY=1 to gone");
}

#ifdef TW_HAS_FLEET
TW_TEST(the_fleet_agent_is_ready_while_the_fleet_is_out_of_reach) {
    TW_AUTO_CLOSE int notify = bind_socket("notify", SOCK_DGRAM);
    const struct tw_process agent = tw_spawn(
        "NOTIFY_SOCKET=notify exec tracewire fleet agent --name a --nats nats://127.0.0.1:%u",
        tw_reserve_port());
    expect_state(notify, "READY=1");
    TW_WAIT_UNTIL(tw_has_printed(agent, "tracewire: warning: "));
    TW_ASSERT_STATUS(tw_signal_and_wait(agent, SIGTERM), 0);
}
#endif
