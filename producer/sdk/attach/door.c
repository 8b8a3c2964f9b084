#include "producer/sdk/attach/door.h"

#include <pthread.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "common/base/clock.h"
#include "common/wire/message.h"
#include "producer/sdk/guest/lock.h"

enum {
    RETRY_MS = 1000
};

/* ---- On a client's thread ---- */

static void hold(void *user, int fd, bool is_held) {
    struct tw_door *door = user;
    struct stat status = {0};
    fstat(fd, &status);
    tw_lock();
    for (size_t i = 0; i < TW_COUNT(door->held); i++) {
        if (door->held[i].is_set ? door->held[i].fd == fd : is_held) {
            door->held[i] = (struct tw_descriptor){is_held, fd, status.st_dev, status.st_ino};
            break;
        }
    }
    tw_unlock();
}

static bool has_client_left(const struct tw_door *door) {
    struct pollfd client = {.fd = tw_descriptor_check(&door->held[0])};
    return client.fd < 0 || poll(&client, 1, 0) > 0;
}

/* A client that has been told of a time-out must not find a profiler running later. */
static int load_and_start(struct tw_door *door, struct tw_attach_request *request,
                          struct tw_error *error) {
    const uint64_t deadline_ms = tw_monotonic_ms() + request->timeout_ms;
    struct tw_profiler profiler;
    int rc = tw_profiler_load(&profiler, request, error);
    if (rc < 0)
        return rc;
    if (tw_monotonic_ms() > deadline_ms || has_client_left(door))
        return tw_error_set(error, -ETIMEDOUT,
                            "the library loaded too late for the client, and was not started; "
                            "allow more than %u ms",
                            request->timeout_ms);
    rc = tw_profiler_start(&profiler, request, error);
    if (rc == 0)
        door->profiler = profiler;
    return rc;
}

static int attach(void *user, struct tw_attach_request *request, struct tw_error *error) {
    struct tw_door *door = user;
    if (door->profiler.attach)
        return tw_error_set(error, -EALREADY, "a profiler is already attached; detach it first");
    const int rc = load_and_start(door, request, error);
    tracewire_AttachReport outcome = {.library = tw_span_of_text(request->library),
                                      .message = tw_span_of_text(rc < 0 ? error->text : "")};
    TW_SET(outcome, code, rc);
    TW_SET(outcome, client_uid, request->client_uid);
    tw_lock();
    door->report(&outcome);
    tw_unlock();
    return rc;
}

static int detach(void *user, struct tw_error *error) {
    struct tw_door *door = user;
    if (!door->profiler.attach)
        return tw_error_set(error, -ENOENT, "no profiler is attached, so there is nothing to do");
    const int rc = tw_profiler_stop(&door->profiler, error);
    if (rc == 0)
        door->profiler = (struct tw_profiler){0};
    return rc;
}

/* Only a request that succeeds keeps the door open, so a stranger cannot. */
static void *serve(void *user) {
    struct tw_door *door = user;
    pthread_detach(pthread_self());
    prctl(PR_SET_NAME, "tracewire-door");
    door->server.handler = (struct tw_attach_handler){attach, detach, hold, door};
    const int type = tw_attach_answer(&door->server, tw_descriptor_check(&door->held[0]));
    tw_lock();
    door->held[0] = (struct tw_descriptor){0};
    door->is_busy = false;
    if (type > 0 && door->listener.is_set)
        tw_door_knock(door);
    tw_doorbell_ring(door->doorbell);
    tw_unlock();
    return NULL;
}

/* ---- Under the lock ---- */

/* The new thread inherits a mask that blocks every signal. */
static int let_in(struct tw_door *door) {
    const int rc = tw_descriptor_take(&door->held[0], tw_attach_accept(door->listener.fd));
    if (rc < 0)
        return rc == -EAGAIN ? 0 : rc;
    pthread_t thread;
    const int error = pthread_create(&thread, NULL, serve, door);
    door->is_busy = error == 0;
    if (error != 0)
        tw_descriptor_close(&door->held[0]);
    return -error;
}

void tw_door_knock(struct tw_door *door) {
    if (door->mode == TW_ATTACH_ON_DEMAND)
        door->close_at_ms = tw_monotonic_ms() + door->idle_ms;
}

int tw_door_step(struct tw_door *door, struct pollfd *watched) {
    const bool has_client = watched->revents & POLLIN;
    const bool is_always = door->mode == TW_ATTACH_ALWAYS;
    *watched = (struct pollfd){.fd = -1};
    if (door->is_busy || (!is_always && door->close_at_ms == 0))
        return -1;
    const uint64_t now_ms = tw_monotonic_ms();
    if (!is_always && now_ms >= door->close_at_ms) {
        tw_descriptor_close(&door->listener);
        door->close_at_ms = 0;
        return -1;
    }
    if (now_ms < door->retry_at_ms)
        return (int)(door->retry_at_ms - now_ms);

    int rc = 0;
    if (tw_descriptor_check(&door->listener) < 0)
        rc = tw_descriptor_take(&door->listener, tw_attach_listen(TW_ATTACH_DOOR_SDK));
    else if (has_client)
        rc = let_in(door);
    if (rc < 0) {
        door->retry_at_ms = now_ms + RETRY_MS;
        return RETRY_MS;
    }
    if (!door->is_busy)
        *watched = (struct pollfd){.fd = door->listener.fd, .events = POLLIN};
    return is_always ? -1 : (int)(door->close_at_ms - now_ms);
}

static void stop_listening(struct tw_door *door) {
    tw_descriptor_close(&door->listener);
    door->close_at_ms = door->retry_at_ms = 0;
}

void tw_door_close(struct tw_door *door) {
    stop_listening(door);
    const int client = tw_descriptor_check(&door->held[0]);
    if (client >= 0)
        shutdown(client, SHUT_RD);
}

void tw_door_disown(struct tw_door *door) {
    stop_listening(door);
    for (size_t i = 0; i < TW_COUNT(door->held); i++)
        tw_descriptor_close(&door->held[i]);
    door->is_busy = false;
    door->server.status = TW_ATTACH_NONE_REQUESTED;
    door->profiler = (struct tw_profiler){0};
}
