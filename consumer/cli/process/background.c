#include "consumer/cli/process/background.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

#include "common/ipc/socket.h"
#include "consumer/cli/support/message.h"

enum {
    START_TIMEOUT_S = 30
};

/* A socket to the original process, which waits for one message on it. */
static int waiter_fd = -1;
static enum tw_placement our_placement;

static void silence(int stream) {
    TW_AUTO_CLOSE int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (nothing >= 0)
        dup2(nothing, stream);
}

/* Whoever reads a pipe would wait for as long as we held it. A log file is worth keeping. */
static void release_standard_error(void) {
    struct stat status;
    if (fstat(STDERR_FILENO, &status) < 0 || !S_ISREG(status.st_mode))
        silence(STDERR_FILENO);
}

static int await_start(int fd, pid_t recorder, enum tw_placement placement) {
    const bool is_set_up_enough = placement == TW_BACKGROUND;
    if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, START_TIMEOUT_S * 1000) == 0)
        return tw_fail("%s after %d s; process %d goes on waiting, so end it with SIGTERM or look "
                       "at 'tracewire status'",
                       is_set_up_enough ? "the daemon has not accepted the config"
                                        : "the data sources have not all started",
                       START_TIMEOUT_S, recorder);
    char byte;
    if (read(fd, &byte, 1) != 1)
        return tw_fail("the recording ended before its data sources had started");
    return TW_EXIT_SUCCESS;
}

/* Exits without clean-up, because the output now belongs to the recorder. */
static _Noreturn void hand_over(pid_t recorder, int fd, enum tw_placement placement) {
    if (dprintf(STDOUT_FILENO, "%d\n", recorder) < 0) {
        kill(recorder, SIGTERM);
        _exit(tw_fail("cannot print the recording's process id, so it was stopped"));
    }
    _exit(await_start(fd, recorder, placement));
}

int tw_background_enter(enum tw_placement placement, struct tw_error *error) {
    if (placement == TW_FOREGROUND)
        return 0;
    int ends[2];
    const bool has_link = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0;
    const pid_t recorder = has_link ? fork() : -1;
    if (recorder < 0)
        return tw_error_set(error, -errno, "cannot go into the background: %s; %s", strerror(errno),
                            tw_remedy(-errno, "raise the limit on processes"));
    close(ends[recorder ? 1 : 0]);
    if (recorder)
        hand_over(recorder, ends[0], placement);
    waiter_fd = ends[1];
    our_placement = placement;
    setsid();
    silence(STDIN_FILENO);
    silence(STDOUT_FILENO);
    return 0;
}

static void release_waiter(void) {
    if (waiter_fd < 0)
        return;
    release_standard_error();
    tw_socket_send(waiter_fd, tw_span_of("", 1), -1);
    tw_close_slot(&waiter_fd);
}

void tw_background_note_set_up(void) {
    if (our_placement == TW_BACKGROUND)
        release_waiter();
}

bool tw_background_note_start(void) {
    release_waiter();
    return our_placement != TW_FOREGROUND;
}
