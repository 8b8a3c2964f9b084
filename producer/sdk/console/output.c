#include "producer/sdk/console/output.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "producer/sdk/guest/descriptor.h"

/* They stay the host's, and are never closed. */
static struct tw_descriptor streams[STDERR_FILENO + 1];

void tw_output_note_streams(void) {
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
        struct stat status;
        if (fstat(fd, &status) == 0)
            streams[fd] = (struct tw_descriptor){true, fd, status.st_dev, status.st_ino};
    }
}

/* Returns the signal that a failure has raised, or 0. */
static int write_line(const struct tw_descriptor *stream, struct tw_span line) {
    while (line.size > 0 && tw_descriptor_check(stream) >= 0) {
        const ssize_t written = write(stream->fd, line.data, line.size);
        if (written > 0)
            line = tw_span_of(line.data + written, line.size - (size_t)written);
        else if (written == 0)
            break;
        else if (errno != EINTR)
            return errno == EPIPE ? SIGPIPE : errno == EFBIG ? SIGXFSZ : 0;
    }
    return 0;
}

static void discard_signal(int number) {
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    sigtimedwait(&only, NULL, &(struct timespec){0});
}

/* Other signals stay open, so that a program whose reader is slow can still be interrupted. */
void tw_output_print(int fd, struct tw_span line) {
    sigset_t fatal, host_mask, pending;
    int cancel_state;
    sigemptyset(&fatal);
    sigaddset(&fatal, SIGPIPE);
    sigaddset(&fatal, SIGXFSZ);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_sigmask(SIG_BLOCK, &fatal, &host_mask);
    sigpending(&pending);

    const int raised = write_line(&streams[fd], line);
    if (raised && !sigismember(&pending, raised))
        discard_signal(raised);

    pthread_sigmask(SIG_SETMASK, &host_mask, NULL);
    pthread_setcancelstate(cancel_state, NULL);
}
