/* The service's one event loop, and its timers.
 *
 * A timer fires only after the loop has polled once more since it fell due. Whatever a producer
 * sent before that moment has then been handled, pending connections included. Consumers' requests
 * and deadlines both go through timers, which is why a stop never overtakes a producer's last
 * words. Everything here belongs to the loop's thread. */
#pragma once

#include <stdbool.h>
#include <uv.h>

#include "common/system/log.h"

struct tw_timer;
typedef void tw_timer_fn(struct tw_timer *timer);

/* Embedded in its owner, which may free it once it is stopped, or from inside its callback. */
struct tw_timer {
    struct tw_loop *loop;
    tw_timer_fn *fire;
    bool counts_suspend; /* runs on CLOCK_BOOTTIME; set before starting */

    uint64_t due_ns;    /* when to look at it next, on CLOCK_MONOTONIC */
    uint64_t expiry_ns; /* on its own clock */
    struct tw_timer **queue, *prev, *next;
};

struct tw_loop {
    uv_loop_t uv;
    bool logs; /* a daemon does; a service inside somebody's program is silent */

    uv_prepare_t before_poll;
    uv_check_t after_poll;
    uv_timer_t alarm;
    struct tw_timer *waiting; /* by due time */
    struct tw_timer *due;     /* still owed a poll */
    struct tw_timer *ready;
    uint64_t log_second;
    unsigned n_logged;                    /* in that second */
    uint64_t n_messages[TW_N_LOG_LEVELS]; /* whether written or not */
    uint64_t n_dropped, n_dropped_told;
};

int tw_loop_init(struct tw_loop *loop);

/* Returns once every listener, connection and worker has been closed. */
void tw_loop_run(struct tw_loop *loop);

void tw_loop_deinit(struct tw_loop *loop);

/* One line on standard error. Clients can cause lines, so their rate is bounded, and
 * one that would block is dropped. A count of those goes before the next line. */
void tw_log(struct tw_loop *loop, enum tw_log_level level, const char *format, ...) TW_PRINTF(3, 4);

void tw_timer_init(struct tw_timer *timer, struct tw_loop *loop, tw_timer_fn *fire);

/* Fires once, replacing any earlier start. */
void tw_timer_start(struct tw_timer *timer, uint64_t delay_ms);

/* The same, at a time on the timer's own clock. */
void tw_timer_start_at(struct tw_timer *timer, uint64_t expiry_ns);

/* Fires at the next multiple of the period, so that periodic work shares wake-ups. */
void tw_timer_start_aligned(struct tw_timer *timer, uint64_t period_ms);

/* Fires after the next poll, unless it is already started. */
void tw_timer_soon(struct tw_timer *timer);

/* Accepts a timer that is all zeros. */
void tw_timer_stop(struct tw_timer *timer);

static inline bool tw_timer_is_started(const struct tw_timer *timer) {
    return timer->queue != NULL;
}
