/* tracewired as a process: its flags, its sockets, and how it starts and ends. */
#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <sys/stat.h>

#include "common/ipc/socket.h"
#include "tests/service/rig/consumer.h"

static void assert_serves(const char *producer_socket) {
    struct producer *producer =
        producer_on(link_open(producer_socket, TW_PORT_PRODUCER), "p", NOTHING, -1);
    producer_register(producer, SOURCE, NOTHING);
    struct consumer *consumer = consumer_with_session(PLAIN_CONFIG);
    writer_write(producer_started_writer(producer), "served");
    ASSERT_READS(consumer, "served");
    link_close(consumer->link);
    link_close(producer->link);
}

TW_TEST(a_second_daemon_is_refused_and_the_first_carries_on) {
    const struct tw_process first = tw_start_daemon("");
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_run("tracewired"), 1).err,
                       "another tracing service is running on");
    TW_ASSERT_STATUS(tw_run("PERFETTO_PRODUCER_SOCK_NAME=other tracewired --background"), 1);
    ck_assert_int_ne(access("other", F_OK), 0);
    assert_serves(tw_producer_socket_name());
    tw_stop_daemon(first);
    ck_assert_str_eq(tw_run_ok("ls"), "state\n");
}

TW_TEST(a_live_traced_is_left_alone) {
    const struct tw_process traced = tw_start_traced();
    TW_ASSERT_STATUS(tw_run("tracewired"), 1);
    tw_run_ok("perfetto --query");
    tw_signal_and_wait(traced, SIGTERM);
}

TW_TEST(a_stale_socket_is_replaced_but_never_another_file) {
    tw_signal_and_wait(tw_start_daemon(""), SIGKILL);
    ck_assert_int_eq(access(tw_producer_socket_name(), F_OK), 0);
    const struct tw_process daemon = tw_start_daemon("");
    assert_serves(tw_producer_socket_name());
    tw_stop_daemon(daemon);

    tw_write_file(tw_consumer_socket_name(), "precious");
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_run("tracewired"), 1).err, "is not a socket; move it");
    ck_assert_str_eq(tw_read_file(tw_consumer_socket_name(), NULL), "precious");
}

TW_TEST(it_listens_on_several_producer_sockets_and_says_when) {
    const char *abstract = tw_text("@tracewire-test-%d", getpid());
    const struct tw_process daemon = tw_spawn(
        "PERFETTO_PRODUCER_SOCK_NAME=one,%s TRACED_NOTIFY_FD=5 exec tracewired 5>ready", abstract);
    TW_WAIT_UNTIL(strcmp(tw_run("cat ready").out, "1") == 0);
    assert_serves("one");
    assert_serves(abstract);
    tw_stop_daemon(daemon);
}

static int bound_socket(const char *name) {
    struct tw_address address;
    const int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    ck_assert(tw_address_parse(&address, name) == 0 &&
              bind(fd, (struct sockaddr *)&address.un, address.size) == 0 && listen(fd, 1) == 0);
    return fd;
}

TW_TEST(it_serves_inherited_sockets_and_leaves_them_in_place) {
    setenv("ANDROID_SOCKET_traced_producer", tw_text("%d", bound_socket("inherited")), 1);
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_run("tracewired"), 1).err, "come as a pair; set both");
    setenv("ANDROID_SOCKET_traced_consumer", tw_text("%d", bound_socket(tw_consumer_socket_name())),
           1);
    tw_write_file("out", "");
    const struct tw_process daemon = {fork(), "out", "out"};
    if (daemon.pid == 0)
        _exit(execlp("tracewired", "tracewired", NULL));
    assert_serves("inherited");
    tw_stop_daemon(daemon);
    ck_assert_int_eq(access("inherited", F_OK), 0);
}

TW_TEST(in_the_background_it_is_listening_when_its_pid_is_printed) {
    const pid_t pid = (pid_t)strtol(tw_run_ok("tracewired --background"), NULL, 10);
    ck_assert_int_gt(pid, 0);
    const int status = tw_run("tracewire status").status;
    ck_assert_int_eq(kill(pid, SIGTERM), 0);
    ck_assert_int_eq(status, 0);
    TW_WAIT_UNTIL(access(tw_consumer_socket_name(), F_OK) != 0);
}

TW_TEST(its_sockets_get_the_default_or_the_given_permissions) {
    static const char modes[] = "stat -c '%a %g' producer.sock consumer.sock | xargs";
    struct tw_process daemon = tw_start_daemon("--enable-relay-endpoint");
    ck_assert_str_eq(tw_run_ok("%s", modes), tw_text("666 %d 600 %d\n", getegid(), getegid()));
    TW_ASSERT_CONTAINS(tw_stop_daemon(daemon), "relay-endpoint has no effect");

    const struct group *group = getgrgid(geteuid() == 0 ? 1 : getegid());
    daemon = tw_start_daemon(
        tw_text("--set-socket-permissions %s:0620:%s:0660", group->gr_name, group->gr_name));
    ck_assert_str_eq(tw_run_ok("%s", modes),
                     tw_text("620 %d 660 %d\n", group->gr_gid, group->gr_gid));
    tw_stop_daemon(daemon);
}

static const struct {
    const char *flags, *complaint;
} bad_usage[] = {
    {"--backgruond", "did you mean --background?"},
    {"--max-sessions 0", "give a number from 1 to"},
    {"--max-producers", "needs a value"},
    {"--set-socket-permissions root:rw", "write it like"},
    {"--set-socket-permissions no-such-group:0660:root:0660", "there is no group"},
    {"now", "'now' is not an option"},
};

TW_TEST_ROWS(bad_usage_is_explained, TW_COUNT(bad_usage)) {
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_run("tracewired %s", bad_usage[row].flags), 2).err,
                       bad_usage[row].complaint);
}

TW_TEST(on_sigterm_files_are_completed_and_consumers_get_their_data) {
    const struct scene scene = scene_with(PLAIN_CONFIG, -1);
    struct consumer *detached = consumer_open();
    consumer_enable(detached, PLAIN_CONFIG "write_into_file: true file_write_period_ms: " NEVER_MS,
                    open("file", O_WRONLY | O_CREAT, 0600));
    link_call(detached->link, TW_RPC_DETACH, text_field(1, "key"));
    writer_write(producer_started_writer(scene.producer), "in-file");
    writer_write(scene.writer, "in-buffer");

    kill(scene.daemon.pid, SIGTERM);
    TW_ASSERT_CONTAINS(consumer_wait_end(scene.consumer), "the service was shut down");
    ASSERT_READS(scene.consumer, "in-buffer");
    link_close(scene.consumer->link);
    TW_ASSERT_STATUS(tw_wait(scene.daemon), 0);
    ck_assert_str_eq(labels_in(file_content("file")), "in-file");
}
