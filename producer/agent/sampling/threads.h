/* The process's threads, with a CPU timer on each that is sampled. One sampler's thread uses it.
 *
 * A thread that blocks the signal, or is in sigwait(), gets no timer: the host could be handed the
 * signal. */
#pragma once

#include "common/sampling/plan.h"
#include "producer/agent/sampling/capture.h"
#include "producer/agent/sampling/self.h"

enum tw_own_thread_state {
    TW_THREAD_BLOCKING, /* looked at again whenever it has run */
    TW_THREAD_TIMED,
    TW_THREAD_LEFT_OUT,
};

struct tw_own_thread {
    int32_t key; /* its name in /proc, which may be of an outer pid namespace */
    int32_t tid;
    enum tw_own_thread_state state;
    int timer;
    bool is_present, has_sampled;
    uint64_t found_ns, next_look_ns;
    uint64_t cpu_ns;         /* at the last look */
    uint64_t blocked_cpu_ns; /* spent without a timer since it last had one */

    char written_name[TW_THREAD_NAME_BYTES];
    uint64_t written_epoch;
};

struct tw_own_threads {
    struct tw_capture *capture;
    uint64_t period_ns;
    const struct tw_id_list *only; /* NULL for all */

    int signal; /* 0 while none is borrowed */
    struct tw_descriptor folder;
    struct tw_bytes items; /* of struct tw_own_thread, by key */
    struct tw_bytes text;
    uint64_t random;
    uint64_t last_arrival_ns;

    int32_t blocker_tid; /* a busy thread that blocks the signal, or 0 */
    int timer_errno;     /* why a thread got no timer, or 0 */
};

/* Set the first three fields first. Borrows a signal and starts the timers. */
int tw_own_threads_start(struct tw_own_threads *threads, struct tw_error *error);

/* Follows threads that have come or changed their masks. Those that have gone can still be found
 * until the next call. */
void tw_own_threads_scan(struct tw_own_threads *threads, uint64_t now_ns);

/* Deletes the timers and returns the signal. They may be started again. */
void tw_own_threads_stop(struct tw_own_threads *threads);

struct tw_own_thread *tw_own_threads_find(const struct tw_own_threads *threads, int32_t key);

void tw_own_threads_deinit(struct tw_own_threads *threads);
