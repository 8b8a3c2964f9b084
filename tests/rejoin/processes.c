/* Programs that fork, exit, shut the library down or close its descriptors during an outage. */
#include <signal.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "tests/rejoin/rig.h"

static void write_instants(int count) {
    for (int i = 0; i < count; i++)
        TW_INSTANT("test", "work");
}

/* Closes the two memfds, and returns how many there were. */
static int close_memory_files(void) {
    int count = 0;
    for (int fd = 0; fd < FD_SETSIZE; fd++) {
        char target[64] = "";
        if (readlink(tw_text("/proc/self/fd/%d", fd), target, sizeof target - 1) > 0 &&
            strstr(target, "memfd:tracewire"))
            count += close(fd) == 0;
    }
    return count;
}

static _Noreturn void live_as_child(int parent_fd) {
    char go;
    if (close_memory_files() != 0 || read(parent_fd, &go, 1) != 1)
        _exit(1);
    write_instants(3000);
    if (write(parent_fd, "", 1) != 1 || read(parent_fd, &go, 1) != 1)
        _exit(1);
    _exit(tw_shutdown());
}

TW_TEST_ROWS(a_child_that_first_traces_in_the_outage_hands_over_its_own_events, 2) {
    const bool forks_in_the_outage = row;
    struct tw_process daemon = start_detached(TRACK_CONFIG);
    host_init((struct tw_options){0});
    write_instants(100);
    int pair[2];
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair), 0);
    if (forks_in_the_outage)
        tw_signal_and_wait(daemon, SIGKILL);
    const pid_t child = fork();
    if (child == 0)
        live_as_child(pair[1]);
    close(pair[1]);
    if (!forks_in_the_outage)
        tw_signal_and_wait(daemon, SIGKILL);
    write_instants(100);

    char done;
    ck_assert(write(pair[0], "", 1) == 1 && read(pair[0], &done, 1) == 1);
    daemon = restart();
    int status;
    ck_assert(write(pair[0], "", 1) == 1 && waitpid(child, &status, 0) == child && status == 0);

    const struct tw_reported report = finish_with_report(attach());
    tw_stop_daemon(daemon);
    ck_assert_uint_eq(tw_reported_pid(report, getpid()).events, 200);
    ck_assert_uint_eq(tw_reported_pid(report, child).events, 3000);
}

static struct tw_process write_in_an_outage(struct tw_process daemon) {
    const struct tw_process program = tw_spawn("exec sdk-workload when-told 5000");
    TW_WAIT_UNTIL(tw_has_printed(program, "ready"));
    tw_signal_and_wait(daemon, SIGKILL);
    kill(program.pid, SIGUSR1);
    TW_WAIT_UNTIL(tw_has_printed(program, "written"));
    return program;
}

/* It is frozen until it has been told to exit, so its thread has not seen the new daemon. */
TW_TEST(a_program_that_exits_just_as_the_daemon_is_back_hands_over_first) {
    const struct tw_process program = write_in_an_outage(start_detached(TRACK_CONFIG));
    kill(program.pid, SIGSTOP);
    const struct tw_process daemon = tw_start_daemon("");
    kill(program.pid, SIGUSR1);
    TW_ASSERT_STATUS(tw_signal_and_wait(program, SIGCONT), 0);
    ck_assert_uint_eq(finish_with_report(attach()).events, 2 * 5000);
    tw_stop_daemon(daemon);
}

TW_TEST_ROWS(a_program_exits_although_the_daemon_is_still_gone_or_frozen, 2) {
    const struct tw_process program = write_in_an_outage(start_detached(TRACK_CONFIG));
    if (row == 1) {
        kill(program.pid, SIGSTOP);
        kill(tw_start_daemon("").pid, SIGSTOP);
        kill(program.pid, SIGCONT);
    }
    TW_ASSERT_STATUS(tw_signal_and_wait(program, SIGUSR1), 0);
}

TW_TEST(shutting_down_in_the_outage_lets_go_and_init_starts_afresh) {
    struct tw_process daemon = start_detached(TRACK_CONFIG);
    host_init((struct tw_options){0});
    tw_signal_and_wait(daemon, SIGKILL);
    ck_assert_int_eq(tw_shutdown(), 0);
    ck_assert(!TW_ENABLED("test"));
    ck_assert_int_eq(close_memory_files(), 0);
    daemon = tw_start_daemon("");
    host_init((struct tw_options){0});
    write_instants(7);
    ck_assert_uint_eq(finish_with_report(attach()).events, 7);
    tw_stop_daemon(daemon);
}

TW_TEST(a_host_that_closed_the_memory_files_rejoins_afresh_and_the_session_is_told) {
    struct tw_process daemon = start_detached(TRACK_CONFIG);
    host_init((struct tw_options){0});
    ck_assert_int_eq(close_memory_files(), 2);
    tw_signal_and_wait(daemon, SIGKILL);
    TW_WAIT_UNTIL(!TW_ENABLED("test"));
    daemon = restart();
    TW_WAIT_UNTIL(TW_ENABLED("test"));
    write_instants(7);
    struct consumer *consumer = attach();
    TW_WAIT_UNTIL(strstr(notices_of(consumer), "may be missing"));
    ck_assert_uint_eq(finish_with_report(consumer).events, 7);
    tw_stop_daemon(daemon);
}
