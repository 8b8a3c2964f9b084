#include "service/loop/worker.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <utlist.h>

struct tw_worker {
    uv_async_t wake_loop;
    pthread_t thread;
    pthread_mutex_t lock; /* guards all that follows */
    pthread_cond_t wake_thread;
    struct tw_job *queued, *finished;
    bool is_closing, has_ended;
};

int tw_thread_start(pthread_t *thread, void *(*main)(void *), void *argument) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int rc = pthread_create(thread, NULL, main, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return -rc;
}

static void *work(void *argument) {
    struct tw_worker *worker = argument;
    pthread_mutex_lock(&worker->lock);
    while (worker->queued || !worker->is_closing) {
        struct tw_job *job = worker->queued;
        if (!job) {
            pthread_cond_wait(&worker->wake_thread, &worker->lock);
            continue;
        }
        DL_DELETE(worker->queued, job);
        pthread_mutex_unlock(&worker->lock);
        job->run(job);
        pthread_mutex_lock(&worker->lock);
        DL_APPEND(worker->finished, job);
        uv_async_send(&worker->wake_loop);
    }
    worker->has_ended = true;
    uv_async_send(&worker->wake_loop);
    pthread_mutex_unlock(&worker->lock);
    return NULL;
}

static void on_closed(uv_handle_t *handle) {
    free(TW_CONTAINER_OF(handle, struct tw_worker, wake_loop));
}

static void on_progress(uv_async_t *handle) {
    struct tw_worker *worker = TW_CONTAINER_OF(handle, struct tw_worker, wake_loop);
    pthread_mutex_lock(&worker->lock);
    struct tw_job *finished = worker->finished, *job, *following;
    const bool has_ended = worker->has_ended;
    worker->finished = NULL;
    pthread_mutex_unlock(&worker->lock);

    DL_FOREACH_SAFE(finished, job, following)
        job->done(job);
    if (has_ended) {
        pthread_join(worker->thread, NULL);
        uv_close((uv_handle_t *)handle, on_closed);
    }
}

int tw_worker_new(struct tw_worker **out, struct tw_loop *loop) {
    struct tw_worker *worker = malloc(sizeof *worker);
    if (!worker)
        return -ENOMEM;
    *worker = (struct tw_worker){.lock = PTHREAD_MUTEX_INITIALIZER,
                                 .wake_thread = PTHREAD_COND_INITIALIZER};
    int rc = uv_async_init(&loop->uv, &worker->wake_loop, on_progress);
    if (rc < 0) {
        free(worker);
        return rc;
    }
    rc = tw_thread_start(&worker->thread, work, worker);
    if (rc < 0) {
        uv_close((uv_handle_t *)&worker->wake_loop, on_closed);
        return rc;
    }
    *out = worker;
    return 0;
}

void tw_worker_submit(struct tw_worker *worker, struct tw_job *job) {
    pthread_mutex_lock(&worker->lock);
    DL_APPEND(worker->queued, job);
    pthread_cond_signal(&worker->wake_thread);
    pthread_mutex_unlock(&worker->lock);
}

void tw_worker_close(struct tw_worker *worker) {
    if (!worker)
        return;
    pthread_mutex_lock(&worker->lock);
    worker->is_closing = true;
    pthread_cond_signal(&worker->wake_thread);
    pthread_mutex_unlock(&worker->lock);
}
