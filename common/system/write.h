/* Writing for threads that may wait, which neither the service's loop nor the SDK may. */
#pragma once

#include <errno.h>
#include <poll.h>
#include <stdint.h>
#include <unistd.h>

/* Waits for room even if `fd` is non-blocking. Returns 0, or a negative errno with errno set. */
static inline int tw_write_all(int fd, const void *data, size_t size) {
    for (const uint8_t *at = data, *end = at + size; at < end;) {
        const ssize_t written = write(fd, at, (size_t)(end - at));
        if (written >= 0)
            at += written;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            return -errno;
    }
    return 0;
}
