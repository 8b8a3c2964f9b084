#include "producer/agent/door.h"

#include <poll.h>
#include <pthread.h>
#include <sys/prctl.h>

#include "producer/agent/orphan.h"
#include "producer/sdk/guest/descriptor.h"

enum {
    CHECK_PERIOD_MS = 1000, /* poll() does not notice that the host has closed the socket */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct {
    bool is_open;
    pthread_t thread; /* any other that served has been dismissed */
    struct tw_descriptor listener;
} door;

static bool is_keeper(void) {
    return door.is_open && pthread_equal(door.thread, pthread_self());
}

/* False once this thread is dismissed. */
static bool find_listener(int *fd) {
    pthread_mutex_lock(&lock);
    const bool stays = is_keeper();
    if (stays && tw_descriptor_check(&door.listener) < 0)
        tw_descriptor_take(&door.listener, tw_attach_listen(TW_ATTACH_DOOR_AGENT));
    *fd = tw_descriptor_check(&door.listener);
    pthread_mutex_unlock(&lock);
    return stays;
}

static void *serve(void *handler) {
    prctl(PR_SET_NAME, "tracewire-door");
    struct tw_attach_server server = {.handler = *(const struct tw_attach_handler *)handler};
    for (struct pollfd watched = {.events = POLLIN}; find_listener(&watched.fd);) {
        const int n_ready = poll(&watched, 1, CHECK_PERIOD_MS);
        if (n_ready == 0)
            tw_agent_exit_if_orphaned();
        if (n_ready == 0 || !find_listener(&watched.fd))
            continue;
        if (n_ready < 0 || tw_attach_serve(&server, watched.fd) < 0)
            poll(NULL, 0, CHECK_PERIOD_MS / 10);
    }
    return NULL;
}

static int open_locked(const struct tw_attach_handler *handler) {
    int rc = tw_descriptor_take(&door.listener, tw_attach_listen(TW_ATTACH_DOOR_AGENT));
    if (rc == 0)
        rc = -pthread_create(&door.thread, NULL, serve, (void *)handler);
    if (rc < 0)
        tw_descriptor_close(&door.listener);
    door.is_open = rc == 0;
    return rc;
}

int tw_agent_door_open(const struct tw_attach_handler *handler) {
    pthread_mutex_lock(&lock);
    const int rc = door.is_open ? 0 : open_locked(handler);
    pthread_mutex_unlock(&lock);
    return rc;
}

void tw_agent_door_close(void) {
    pthread_mutex_lock(&lock);
    const bool was_open = door.is_open, is_own_thread = is_keeper();
    const pthread_t thread = door.thread;
    struct tw_descriptor listener = door.listener;
    door.is_open = false;
    door.listener = (struct tw_descriptor){0};
    pthread_mutex_unlock(&lock);
    if (!was_open)
        return;
    shutdown(tw_descriptor_check(&listener), SHUT_RDWR); /* ends its poll() */
    if (is_own_thread)
        pthread_detach(thread);
    else
        pthread_join(thread, NULL);
    tw_descriptor_close(&listener);
}

void tw_agent_door_disown(void) {
    pthread_mutex_init(&lock, NULL);
    tw_descriptor_close(&door.listener);
    door.is_open = false;
}
