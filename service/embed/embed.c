/* The service on a thread. Other threads reach it only through `lock` and `wake`. */
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <tracewire-embed.h>

#include "common/base/options.h"
#include "service/loop/worker.h"
#include "service/service.h"

struct newcomer {
    enum tw_peer_kind kind;
    int fd;
};

struct tw_embed {
    struct tw_service service;
    pthread_t thread;
    uv_async_t wake;
    pthread_mutex_t lock; /* guards what follows */
    struct tw_bytes newcomers;
    bool is_stopping;
};

static void on_wake(uv_async_t *wake) {
    struct tw_embed *embed = TW_CONTAINER_OF(wake, struct tw_embed, wake);
    pthread_mutex_lock(&embed->lock);
    TW_AUTO_BYTES struct tw_bytes list = embed->newcomers;
    embed->newcomers = (struct tw_bytes){0};
    const bool is_stopping = embed->is_stopping;
    pthread_mutex_unlock(&embed->lock);

    const struct newcomer *newcomers = (const void *)list.data;
    for (size_t i = 0; i < list.size / sizeof *newcomers; i++)
        tw_service_adopt(&embed->service, newcomers[i].kind, newcomers[i].fd);
    if (is_stopping) {
        uv_close((uv_handle_t *)wake, NULL);
        tw_service_stop(&embed->service);
    }
}

static void *serve(void *argument) {
    struct tw_embed *embed = argument;
    pthread_setname_np(pthread_self(), "tracewire-embed");
    tw_service_run(&embed->service);
    return NULL;
}

static int launch(struct tw_embed *embed, const char *producer_socket, struct tw_error *error) {
    /* Open to all, as a traced program may change user; its folder can restrict it. */
    const struct tw_endpoint endpoint = {producer_socket, -1, 0666, (gid_t)-1};
    int rc = producer_socket
                 ? tw_service_listen(&embed->service, TW_PEER_PRODUCER, &endpoint, error)
                 : 0;
    if (rc < 0)
        return rc;
    rc = uv_async_init(&embed->service.loop.uv, &embed->wake, on_wake);
    if (rc == 0 && (rc = tw_thread_start(&embed->thread, serve, embed)) < 0)
        uv_close((uv_handle_t *)&embed->wake, NULL);
    if (rc < 0)
        tw_error_set(error, rc, "cannot start the service's thread: %s; raise the limit on threads",
                     strerror(-rc));
    return rc;
}

static int start(struct tw_embed **out, const struct tw_embed_options *given,
                 struct tw_error *error) {
    struct tw_embed_options options;
    int rc = tw_options_import(&options, sizeof options, given);
    if (rc < 0 || options.flags & ~(uint64_t)TW_EMBED_CATALOG)
        return tw_error_set(error, rc < 0 ? rc : -ENOTSUP,
                            "the options are not understood; set their size, and use a library as "
                            "new as the header");
    TW_AUTO_FREE struct tw_embed *embed = malloc(sizeof *embed);
    if (!embed)
        return tw_error_no_memory(error);
    *embed = (struct tw_embed){.lock = PTHREAD_MUTEX_INITIALIZER};
    const struct tw_service_options service_options = {
        .limits = {.max_sessions = TW_DEFAULT_MAX_SESSIONS,
                   .max_producers = TW_DEFAULT_MAX_PRODUCERS},
        .has_catalog = options.flags & TW_EMBED_CATALOG};
    rc = tw_service_init(&embed->service, &service_options, error);
    if (rc < 0)
        return rc;
    rc = launch(embed, options.producer_socket, error);
    if (rc < 0) {
        tw_service_stop(&embed->service);
        tw_service_run(&embed->service);
        return rc;
    }
    *out = embed;
    embed = NULL;
    return 0;
}

int tw_embed_start(struct tw_embed **out, const struct tw_embed_options *options, char *message,
                   size_t message_size) {
    struct tw_error error;
    const int rc = start(out, options, &error);
    if (rc < 0 && message)
        snprintf(message, message_size, "%s", error.text);
    return rc;
}

static int connect_as(struct tw_embed *embed, enum tw_peer_kind kind) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    const struct newcomer newcomer = {kind, ends[1]};
    pthread_mutex_lock(&embed->lock);
    tw_bytes_append(&embed->newcomers, &newcomer, sizeof newcomer);
    const bool is_queued = !embed->newcomers.failed;
    uv_async_send(&embed->wake);
    pthread_mutex_unlock(&embed->lock);
    if (is_queued)
        return ends[0];
    close(ends[0]);
    close(ends[1]);
    return -ENOMEM;
}

int tw_embed_connect_consumer(struct tw_embed *embed) {
    return connect_as(embed, TW_PEER_CONSUMER);
}

int tw_embed_connect_producer(struct tw_embed *embed) {
    return connect_as(embed, TW_PEER_PRODUCER);
}

void tw_embed_stop(struct tw_embed *embed) {
    if (!embed)
        return;
    pthread_mutex_lock(&embed->lock);
    embed->is_stopping = true;
    uv_async_send(&embed->wake);
    pthread_mutex_unlock(&embed->lock);
    pthread_join(embed->thread, NULL);
    free(embed);
}
