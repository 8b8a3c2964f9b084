#include "producer/sdk/guest/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/stat.h>

#include "common/base/util.h"
#include "common/ipc/socket.h"

/* poll() watches numbers, and a host that closes ours soon reuses the low ones. One near the top
 * stays closed, which poll() reports. Returns the number that the file has afterwards. */
static int move_high(int fd) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
        return fd;
    const int end = (int)TW_MIN(limit.rlim_cur, (rlim_t)FD_SETSIZE);
    const int first = end - end / 16;
    const int high = fd < first ? fcntl(fd, F_DUPFD_CLOEXEC, first) : -1;
    if (high < 0)
        return fd;
    close(high < end ? fd : high);
    return high < end ? high : fd;
}

int tw_descriptor_take(struct tw_descriptor *descriptor, int fd) {
    if (fd < 0)
        return fd;
    TW_AUTO_CLOSE int given = fd;
    /* A host that has closed a standard stream may still print to it. */
    TW_AUTO_CLOSE int kept =
        fd > STDERR_FILENO ? tw_take_fd(&given) : fcntl(given, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    struct stat status;
    if (kept < 0 || fstat(kept, &status) < 0)
        return -errno;
    kept = move_high(kept);
    *descriptor = (struct tw_descriptor){true, tw_take_fd(&kept), status.st_dev, status.st_ino};
    return 0;
}

int tw_descriptor_check(const struct tw_descriptor *descriptor) {
    struct stat status;
    const bool is_ours = descriptor->is_set && fstat(descriptor->fd, &status) == 0 &&
                         status.st_dev == descriptor->device && status.st_ino == descriptor->inode;
    return is_ours ? descriptor->fd : -1;
}

ssize_t tw_descriptor_send(const struct tw_descriptor *descriptor, struct tw_span data,
                           int passed_fd) {
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    const ssize_t sent = tw_socket_send(tw_descriptor_check(descriptor), data, passed_fd);
    pthread_setcancelstate(cancel_state, NULL);
    return sent;
}

void tw_descriptor_close(struct tw_descriptor *descriptor) {
    int fd = tw_descriptor_check(descriptor);
    tw_close_slot(&fd);
    *descriptor = (struct tw_descriptor){0};
}
