/* tracewire bridge: the far end of --remote ssh://HOST. It only copies, so the daemon sees a local
 * consumer with the rights of the user who logged in. */
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>

#include "common/ipc/frame.h"
#include "common/ipc/socket.h"
#include "common/system/write.h"
#include "consumer/cli/commands.h"
#include "consumer/cli/support/message.h"
#include "consumer/cli/support/usage.h"

static const struct tw_usage usage = {
    .name = "bridge",
    .synopsis = "",
    .about = "Copies standard input to the daemon's consumer socket, and its answers to standard\n"
             "output. 'tracewire --remote ssh://HOST' runs this on HOST.",
    .examples = "  tracewire --remote ssh://db1 status    # runs: ssh -T -- db1 tracewire bridge\n",
};

/* Whether to try a failed read or write again. */
static bool await_input(int fd) {
    return errno == EINTR ||
           (errno == EAGAIN && poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, -1) != 0);
}

/* Until either side ends. One piece is in flight, so a slow reader slows the writer. */
static void copy(int from_fd, int to_fd) {
    uint8_t piece[TW_FRAME_MAX_BYTES];
    for (ssize_t size; (size = read(from_fd, piece, sizeof piece)) != 0;) {
        if (size < 0 && !await_input(from_fd))
            return;
        if (size > 0 && tw_write_all(to_fd, piece, (size_t)size) < 0)
            return;
    }
}

static int daemon_fd; /* open until the process ends, since the other thread may be using it */

static void *copy_requests(void *unused) {
    copy(STDIN_FILENO, daemon_fd);
    shutdown(daemon_fd, SHUT_WR);
    return unused;
}

int tw_command_bridge(int argc, char **argv) {
    struct tw_arguments arguments = tw_arguments_of(&usage, argc, argv);
    if (tw_arguments_next(&arguments) != TW_ARGUMENT_END)
        tw_usage_fail_operand(&arguments);
    const struct tw_printable name = tw_shown(tw_consumer_socket_name());
    struct tw_address address;
    int rc = tw_address_parse(&address, tw_consumer_socket_name());
    if (rc < 0)
        return tw_fail("cannot use the consumer socket '%s': %s", name.text,
                       tw_address_problem(rc));
    daemon_fd = tw_socket_connect(&address);
    if (daemon_fd < 0)
        return tw_fail("cannot connect to %s: %s; %s", name.text, strerror(-daemon_fd),
                       daemon_fd == -EACCES
                           ? "log in as a user who may write to it"
                           : "start tracewired, or set " TW_CONSUMER_SOCKET_VARIABLE
                             " to its consumer socket");
    signal(SIGPIPE, SIG_IGN);
    pthread_t thread;
    if ((rc = pthread_create(&thread, NULL, copy_requests, NULL)) != 0)
        return tw_fail("cannot start a thread: %s; raise the limit on processes", strerror(rc));
    pthread_detach(thread);
    copy(daemon_fd, STDOUT_FILENO);
    return TW_EXIT_SUCCESS;
}
