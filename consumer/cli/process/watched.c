#include "consumer/cli/process/watched.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/syscall.h>

#include "common/base/util.h"
#include "consumer/inject/facts.h"

int tw_process_watch(pid_t pid, struct tw_error *error) {
    const int fd = (int)syscall(SYS_pidfd_open, pid, 0);
    if (fd >= 0 && poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 0) <= 0)
        return fd;
    if (fd >= 0) {
        close(fd);
        return tw_error_set(error, -ESRCH,
                            "process %d has already ended; to profile a short program, run it "
                            "with 'tracewire profile -- COMMAND'",
                            pid);
    }
    const int failure = errno;
    const struct tw_proc_text status = tw_proc_read(pid, "status");
    const pid_t owner = (pid_t)tw_proc_number(&status, "Tgid", 10);
    if (owner != 0 && owner != pid)
        return tw_error_set(error, -EINVAL,
                            "%d is a thread of process %d; give -p %d, and for that thread alone "
                            "add --sample timer:1000hz=ustack+tid:%d",
                            pid, owner, owner, pid);
    if (failure == ESRCH)
        return tw_error_set(error, -ESRCH, "there is no process %d; find its id with 'pgrep NAME'",
                            pid);
    return tw_error_set(error, -failure, "cannot watch process %d: pidfd_open: %s; %s", pid,
                        strerror(failure),
                        tw_remedy(-failure, "it takes Linux 5.3, and no seccomp rule against it"));
}
