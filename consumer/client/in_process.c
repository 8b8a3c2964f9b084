#include "consumer/client/in_process.h"

#include <fcntl.h>
#include <poll.h>
#include <tracewire.h>

#include "service/include/tracewire-embed.h"

bool tw_in_process_has_streams(void) {
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            return false;
    return true;
}

int tw_in_process_join(struct tw_consumer *consumer, struct tw_error *error) {
    /* This may fail in a program that has started the SDK with options of its own. */
    const int init_rc = tw_init(NULL);
    const int fd = tw_embed_connect_producer(consumer->private_service);
    if (fd < 0)
        return tw_error_set(error, fd, "cannot reach the private service: %s; %s", strerror(-fd),
                            tw_remedy(fd, "try again"));
    consumer->producer_fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    const int rc = tw_connect(fd);
    if (rc == -ENOSPC)
        return tw_error_set(error, rc,
                            "this process is the producer of 7 private services already; free one "
                            "of their consumers");
    if (rc == -ENOTCONN && init_rc < 0)
        return tw_error_set(error, init_rc,
                            "tw_init failed: %s; check PERFETTO_PRODUCER_SOCK_NAME and the "
                            "process's limits",
                            strerror(-init_rc));
    return rc < 0 ? tw_error_set(error, rc,
                                 "cannot connect this process to the private service: %s; %s",
                                 strerror(-rc), tw_remedy(rc, "try again"))
                  : 0;
}

int tw_in_process_check(const struct tw_consumer *consumer, struct tw_error *error) {
    struct pollfd link = {.fd = consumer->producer_fd};
    if (poll(&link, 1, 0) <= 0 || !(link.revents & POLLHUP))
        return 0;
    return tw_error_set(error, -ECONNABORTED,
                        "the SDK lost its link to the private service, so events are missing; "
                        "raise the process's limits on memory and open files");
}
