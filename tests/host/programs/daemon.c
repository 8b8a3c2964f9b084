/* Hosts that close every descriptor and reuse the numbers. */
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "tests/host/programs/scenarios.h"

enum {
    FIRST_FD = 3,
    END_FD = 32,
    SHELF_FD = 100, /* where the host's own files wait, clear of the numbers at stake */
    HIGH_FD = 128,  /* the SDK's descriptors lie above */
    N_SDK_SOCKETS = 3,
    NAP_US = 10000,
};

static int shelve(int fd) {
    const int shelved = fcntl(fd, F_DUPFD, SHELF_FD);
    REQUIRE(shelved >= 0 && close(fd) == 0);
    return shelved;
}

static int count_unread(int fd) {
    int n_bytes = -1;
    REQUIRE(ioctl(fd, FIONREAD, &n_bytes) == 0);
    return n_bytes;
}

static bool is_same_file(int fd, int other_fd) {
    struct stat one, other;
    return fstat(fd, &one) == 0 && fstat(other_fd, &other) == 0 && one.st_ino == other.st_ino;
}

/* Finds the high numbers that are open and not among the host's. Returns how many are sockets. */
static int find_sdk_sockets(const fd_set *hosts, fd_set *found) {
    int n_found = 0;
    FD_ZERO(found);
    for (int fd = HIGH_FD; fd < FD_SETSIZE; fd++) {
        struct stat status;
        if (!FD_ISSET(fd, hosts) && fstat(fd, &status) == 0) {
            FD_SET(fd, found);
            n_found += S_ISSOCK(status.st_mode);
        }
    }
    return n_found;
}

/* Prints how many naps passed before the session resumed. Load stretches naps as it does the SDK's
 * work, so they measure better than a clock. */
static void put_everywhere(int own_fd) {
    const int n_unread = count_unread(own_fd);
    static fd_set hosts;
    fd_set sdks;
    REQUIRE(find_sdk_sockets(&hosts, &sdks) == N_SDK_SOCKETS);
    for (int fd = FIRST_FD; fd < FD_SETSIZE; fd++) {
        if (fd < END_FD || FD_ISSET(fd, &sdks) || FD_ISSET(fd, &hosts)) {
            REQUIRE(dup2(own_fd, fd) == fd);
            FD_SET(fd, &hosts);
        }
    }

    long n_naps = 0;
    for (; find_sdk_sockets(&hosts, &sdks) < N_SDK_SOCKETS || !TW_ENABLED("test"); n_naps++) {
        tw_trigger("tries the old socket");
        usleep(NAP_US);
    }
    WRITE_SLICES("resumed", 20);
    print_number(n_naps);

    for (int fd = FIRST_FD; fd < FD_SETSIZE; fd++)
        REQUIRE(!FD_ISSET(fd, &hosts) || is_same_file(fd, own_fd));
    REQUIRE(count_unread(own_fd) == n_unread);
}

static void serve(void) {
    REQUIRE(setsid() > 0);
    int pair[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
    const int near = shelve(pair[0]), far = shelve(pair[1]);
    const int file = shelve(open("own", O_RDWR | O_CREAT, 0600));
    REQUIRE(pwrite(file, "mine", 4, 0) == 4);
    WRITE_SLICES("detached", 20);
    start_tracing();

    put_everywhere(near); /* silent, so it wakes nobody */
    REQUIRE(write(far, "mine", 4) == 4);
    put_everywhere(near);
    REQUIRE(count_unread(far) == 0);
    put_everywhere(file);
    REQUIRE(lseek(file, 0, SEEK_CUR) == 0);
}

/* The parent stays only to pass on how the daemon ended. */
void daemonise(long unused) {
    (void)unused;
    start_tracing();
    WRITE_SLICES("starting", 20);
    run_in_child(serve);
}

/* The lowest numbers go to things that never wake a poll(). Prints 0 once they have, and 1
 * once it has written to a session. */
void close_descriptors(long unused) {
    (void)unused;
    start_tracing();
    REQUIRE(close_range(FIRST_FD, ~0U, 0) == 0);
    REQUIRE(epoll_create1(0) >= 0 && eventfd(0, 0) >= 0 && eventfd(0, 0) >= 0);
    print_number(0);
    AWAIT(count_sockets() >= N_SDK_SOCKETS && TW_ENABLED("test"));
    start_tracing();
    WRITE_SLICES("resumed", 20);
    print_number(1);
    pause();
}
