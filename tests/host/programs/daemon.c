/* A host that daemonises, and three times closes every descriptor and reuses the numbers. */
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "tests/host/programs/scenarios.h"

enum {
    FIRST_FD = 3,
    END_FD = 32,
    SHELF_FD = 100, /* where the host's own files wait, clear of the numbers at stake */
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

/* Prints how many naps passed before the session resumed. Load stretches naps as it does the SDK's
 * work, so they measure better than a clock. */
static void put_everywhere(int own_fd) {
    const int n_unread = count_unread(own_fd);
    for (int fd = FIRST_FD; fd < END_FD; fd++)
        REQUIRE(dup2(own_fd, fd) == fd);
    REQUIRE(close_range(END_FD, SHELF_FD - 1, 0) == 0);

    long n_naps = 0;
    for (; fcntl(END_FD + N_SDK_SOCKETS - 1, F_GETFD) < 0 || !TW_ENABLED("test"); n_naps++) {
        tw_trigger("tries the old socket");
        usleep(NAP_US);
    }
    WRITE_SLICES("resumed", 20);
    print_number(n_naps);

    for (int fd = FIRST_FD; fd < END_FD; fd++)
        REQUIRE(is_same_file(fd, own_fd));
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
