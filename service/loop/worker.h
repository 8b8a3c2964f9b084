/* A thread that does one client's slow work, in order, off the loop.
 *
 * libuv's shared pool would let four blocked files stall everybody else's; a worker each cannot.
 * All functions are called on the loop's thread. */
#pragma once

#include "service/loop/loop.h"

/* Embedded in the request, which belongs to the worker from submission until `done`. */
struct tw_job {
    void (*run)(struct tw_job *job);  /* on the worker's thread */
    void (*done)(struct tw_job *job); /* afterwards, on the loop's */
    struct tw_job *prev, *next;
};

struct tw_worker;

int tw_worker_new(struct tw_worker **out, struct tw_loop *loop);

void tw_worker_submit(struct tw_worker *worker, struct tw_job *job);

/* Frees the worker once the jobs already submitted are done. Accepts NULL. */
void tw_worker_close(struct tw_worker *worker);

/* pthread_create() with every signal blocked in the new thread. Returns a negative errno. */
int tw_thread_start(pthread_t *thread, void *(*main)(void *), void *argument);
