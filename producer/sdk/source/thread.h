/* What the SDK keeps for each thread that traces: each source's own state. It is made
 * on first use, without the heap, and only that thread and its signal handlers touch it. */
#pragma once

#include "producer/sdk/source/source.h"

struct tw_thread {
    void *locals[TW_MAX_SOURCES]; /* by source index */
    const struct tw_source_type *types[TW_MAX_SOURCES];
    uint32_t n_swept; /* tw_n_ended_instances at the last sweep */
    bool is_exiting;
};

struct tw_thread_slot {
    struct tw_thread *thread;
    void *shortcut; /* for trace points, into their part of `thread`; NULL once that is gone */
    _Atomic bool is_inside; /* the SDK is running on this thread, perhaps under a signal handler */
    bool is_sdk_thread;
    uint32_t n_open_packets;
};

/* Initial-exec storage is reached without a call, and never allocated on first use. */
#define TW_THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

extern TW_THREAD_LOCAL struct tw_thread_slot tw_self;

/* Guards this thread's state against its own signal handlers. False in one that interrupted the
 * SDK, which must then leave that state alone. No other thread looks, so fences are enough. */
static inline bool tw_thread_enter(void) {
    if (TW_UNLIKELY(atomic_load_explicit(&tw_self.is_inside, memory_order_relaxed)))
        return false;
    atomic_store_explicit(&tw_self.is_inside, true, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);
    return true;
}

static inline void tw_thread_leave(void) {
    atomic_signal_fence(memory_order_seq_cst);
    atomic_store_explicit(&tw_self.is_inside, false, memory_order_relaxed);
}

/* The source's state on this thread, or NULL if it has none. */
static inline void *tw_thread_find_local(const struct tw_source *source) {
    return TW_LIKELY(tw_self.thread) ? tw_self.thread->locals[source->index] : NULL;
}

/* The same, but NULL only when memory is short. */
void *tw_thread_make_local(const struct tw_source *source);

/* Gives back this thread's chunks and connections of instances that have ended. */
void tw_thread_sweep(void);

/* Frees this thread's state, as its exit would. */
void tw_thread_release(void);

/* In a forked child: abandons state that describes the parent's thread and chunks. */
void tw_thread_disown(void);
