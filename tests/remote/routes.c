/* The spellings of --remote, the routes that need no certificate, and keep-alives. */
#include <errno.h>
#include <poll.h>
#include <tracewire-consumer.h>

#include "common/ipc/network.h"
#include "common/ipc/socket.h"
#include "tests/cli/rig.h"

static const struct {
    const char *arguments, *complaint;
} bad_usages[] = {
    {"--remote localhost status", "it has no port"},
    {"--remote localhost:0 status", "from 1 to 65535"},
    {"--remote localhost:65536 status", "from 1 to 65535"},
    {"--remote ::1:7400 status", "in brackets"},
    {"--remote ann@localhost:7400 status", "only with ssh"},
    {"--remote https://localhost:7400 status", "write HOST:PORT"},
    {"--remote '' status", "write HOST:PORT"},
    {"--remote unencrypted://db1.invalid:7400 status", "only go to a loopback address"},
    {"--remote ./socket --credentials alice status", "would not protect"},
    {"--credentials alice status", "name that with --remote"},
    {"status --remote ./socket", "goes before the subcommand"},
    {"--remote ./socket attach 1", "acts on a process of this machine"},
    {"--remote ./socket report trace", "talks to no daemon"},
    {"--remote ./socket bridge", "far end"},
};

TW_TEST(bad_usage_is_explained) {
    for (size_t i = 0; i < TW_COUNT(bad_usages); i++)
        TW_ASSERT_SAYS(tw_text("tracewire %s", bad_usages[i].arguments), 2,
                       bad_usages[i].complaint);
}

TW_TEST(nothing_here_stands_in_for_an_absent_daemon) {
    static const char *const commands[] = {
        "status",    "sessions", "sessions show 1", "sessions get 1 --reconnect 0",
        "stats a",   "flush a",  "sessions rm 1",   "record -t 1s",
        "start b",   "stop a",   "snapshot a",      "record --system -t 1s",
        "trigger a",
    };
    const struct tw_process daemon = tw_start_daemon("");
    tw_run_ok("tracewire start a");
    for (size_t i = 0; i < TW_COUNT(commands); i++)
        TW_ASSERT_SAYS(tw_text("tracewire --remote ./absent %s", commands[i]), 1,
                       "no tracing daemon is listening at ./absent");
    TW_ASSERT_CONTAINS(tw_run_ok("tracewire status"), "STARTED");
    tw_stop_daemon(daemon);
}

TW_TEST(a_command_of_this_machine_is_not_run) {
    for (int i = 0; i < 2; i++) {
        const struct tw_outcome outcome = tw_run(
            "tracewire --remote ./absent %s -o trace -- touch ran", i ? "profile" : "record");
        TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(outcome, 2).err, "--remote");
    }
    ck_assert_int_lt(access("ran", F_OK), 0);
}

TW_TEST(an_abstract_socket_is_a_remote) {
    const char *name =
        tw_text("@tracewire-test-%d-%lu", getpid(), (unsigned long)tw_monotonic_ms());
    setenv(TW_CONSUMER_SOCKET_VARIABLE, name, true);
    const struct tw_process daemon = tw_start_daemon("");
    setenv(TW_CONSUMER_SOCKET_VARIABLE, "absent", true);
    tw_run_ok("tracewire --remote %s start there", name);
    TW_ASSERT_CONTAINS(tw_run_ok("tracewire --remote %s status", name), "there");
    tw_stop_daemon(daemon);
}

static int bind_to_loopback(void) {
    const int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    const struct sockaddr_in address = {.sin_family = AF_INET,
                                        .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    ck_assert_int_eq(bind(fd, (const struct sockaddr *)&address, sizeof address), 0);
    return fd;
}

/* The bridge plays adb. */
TW_TEST(a_forwarded_port_is_a_remote) {
    const struct tw_process daemon = tw_start_daemon("");
    TW_AUTO_CLOSE int listener = bind_to_loopback();
    const char *command =
        tw_text("tracewire --remote unencrypted://%s status", tw_tcp_own_name(listener).text);
    TW_ASSERT_SAYS(command, 1, "check that the port is forwarded");

    ck_assert_int_eq(listen(listener, 1), 0);
    const struct tw_process cli = tw_spawn("exec %s", command);
    TW_AUTO_CLOSE int fd = accept(listener, NULL, NULL);
    if (fork() == 0) {
        dup2(fd, STDIN_FILENO);
        dup2(fd, STDOUT_FILENO);
        _exit(execlp("tracewire", "tracewire", "bridge", (char *)NULL));
    }
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_wait(cli), 0).out, "There is no session");
    tw_stop_daemon(daemon);
}

/* ---- The library ---- */

static struct tw_consumer *connect_with(uint64_t link_timeout_ms) {
    const struct tw_consumer_options options = {.size = sizeof options,
                                                .remote = tw_consumer_socket_name(),
                                                .link_timeout_ms = link_timeout_ms};
    struct tw_consumer *consumer;
    ck_assert_int_eq(tw_consumer_new(&consumer, &options), 0);
    return consumer;
}

TW_TEST(a_frozen_daemon_is_found) {
    const struct tw_process daemon = tw_start_daemon("");
    struct tw_consumer *consumer = connect_with(300);
    const int rc = tw_consumer_get_state(consumer, NULL, NULL);
    ck_assert(rc == 0 || rc == -ECONNRESET); /* a busy machine can freeze it first */
    kill(daemon.pid, SIGSTOP);
    while (tw_consumer_dispatch(consumer, -1) == 0)
        continue;
    ck_assert_int_eq(tw_consumer_get_state(consumer, NULL, NULL), -ECONNRESET);
    TW_ASSERT_CONTAINS(tw_consumer_last_result(consumer)->message, "has fallen silent");
    tw_consumer_free(consumer);
    kill(daemon.pid, SIGCONT);
    tw_stop_daemon(daemon);
}

/* Each pause is longer than the limit. Were the pings not answered, the second would be fatal. */
TW_TEST_ROWS(an_idle_daemon_or_a_slow_caller_is_not_silence, 2) {
    const struct tw_process daemon = row ? tw_start_traced() : tw_start_daemon("");
    struct tw_consumer *consumer = connect_with(30);
    for (int i = 0; i < 5; i++) {
        ck_assert_int_eq(tw_consumer_dispatch(consumer, 0), 0);
        tw_run_ok("tracewire status"); /* by its end, the daemon has answered us too */
        poll(NULL, 0, 40);
    }
    tw_consumer_free(consumer);
    tw_signal_and_wait(daemon, SIGTERM);
}

TW_TEST(a_descriptor_does_not_cross) {
    const struct tw_process daemon = tw_start_daemon("");
    struct tw_consumer *consumer = connect_with(0);
    const struct tw_consumer_setup_options session = {.size = sizeof session,
                                                      .config_text = TW_TRACK_EVENT_CONFIG
                                                      "write_into_file: true",
                                                      .output_fd = &(int){STDOUT_FILENO}};
    ck_assert_int_eq(tw_consumer_setup(consumer, &session, NULL, NULL), -ENOTSUP);
    ck_assert_int_eq(tw_consumer_get_state(consumer, NULL, NULL), 0);
    tw_consumer_free(consumer);
    tw_stop_daemon(daemon);
}

TW_TEST(contradictory_options_are_refused) {
    const struct tw_consumer_options bad[] = {
        {.size = sizeof *bad, .remote = "./a", .address = "./b"},
        {.size = sizeof *bad, .remote = "./a", .backend = TW_CONSUMER_PRIVATE},
        {.size = sizeof *bad, .credentials = "alice"},
    };
    struct tw_consumer *consumer;
    for (size_t i = 0; i < TW_COUNT(bad); i++)
        ck_assert_int_eq(tw_consumer_new(&consumer, &bad[i]), -EINVAL);
}
