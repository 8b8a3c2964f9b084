#include "consumer/cli/support/progress.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

#include "common/text/units.h"
#include "consumer/cli/support/message.h"

enum {
    PERIOD_MS = 250
};

struct tw_progress_watch {
    pthread_t thread;
    int fd;
    int stop_fd;
    const char *verb;
    struct tw_printable name;
};

/* A pipe has neither a size nor an offset, and shows only that we are still at work. */
static void draw(const struct tw_progress_watch *watch, unsigned elapsed_s) {
    struct stat status;
    const off_t offset = lseek(watch->fd, 0, SEEK_CUR);
    if (offset >= 0 && fstat(watch->fd, &status) == 0 && status.st_size >= TW_MAX(offset, 1))
        tw_progress("%s %s: %d%% of %s", watch->verb, watch->name.text,
                    (int)(offset * 100 / status.st_size),
                    tw_format_size((uint64_t)status.st_size).text);
    else
        tw_progress("%s %s: %u s", watch->verb, watch->name.text, elapsed_s);
}

static void *run(void *context) {
    const struct tw_progress_watch *watch = context;
    struct pollfd stop = {.fd = watch->stop_fd, .events = POLLIN};
    for (unsigned n_periods = 1; poll(&stop, 1, PERIOD_MS) == 0; n_periods++)
        if (tw_can_show_progress())
            draw(watch, n_periods * PERIOD_MS / 1000);
    tw_progress_erase();
    return NULL;
}

/* Signals stay with the thread that does the work. */
static bool start(struct tw_progress_watch *watch) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const bool has_started = pthread_create(&watch->thread, NULL, run, watch) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return has_started;
}

struct tw_progress_watch *tw_progress_watch(int fd, const char *verb, const char *name) {
    struct tw_progress_watch *watch = tw_can_show_progress() ? malloc(sizeof *watch) : NULL;
    if (!watch)
        return NULL;
    TW_AUTO_CLOSE int stop_fd = eventfd(0, EFD_CLOEXEC);
    *watch = (struct tw_progress_watch){
        .fd = fd, .stop_fd = stop_fd, .verb = verb, .name = tw_shown(name)};
    if (stop_fd < 0 || !start(watch)) {
        free(watch);
        return NULL;
    }
    tw_take_fd(&stop_fd);
    return watch;
}

void tw_progress_stop(struct tw_progress_watch **slot) {
    struct tw_progress_watch *watch = *slot;
    if (!watch)
        return;
    eventfd_write(watch->stop_fd, 1);
    pthread_join(watch->thread, NULL);
    close(watch->stop_fd);
    free(watch);
    *slot = NULL;
}
