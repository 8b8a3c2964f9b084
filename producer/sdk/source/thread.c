#include "producer/sdk/source/thread.h"

#include <errno.h>
#include <pthread.h>

#include "producer/sdk/guest/pages.h"

TW_THREAD_LOCAL struct tw_thread_slot tw_self;

static pthread_key_t exit_key;
static bool has_exit_key;

static void release_thread(struct tw_thread *thread) {
    if (!tw_thread_enter())
        return; /* it is exiting from a signal handler, and the state may be half changed */
    for (size_t i = 0; i < TW_MAX_SOURCES; i++) {
        if (!thread->locals[i])
            continue;
        thread->types[i]->on_thread_exit(thread->locals[i]);
        tw_pages_free(thread->locals[i], thread->types[i]->local_bytes);
    }
    tw_pages_free(thread, sizeof *thread);
    tw_self.thread = NULL;
    tw_self.shortcut = NULL;
    tw_thread_leave();
}

/* The host's destructors run after this one and may end slices, so it waits for the second round.
 * One that traces later still gets new state, and this is called again. */
static void on_thread_exit(void *state) {
    struct tw_thread *thread = state;
    if (thread->is_exiting || pthread_setspecific(exit_key, thread) != 0)
        release_thread(thread);
    else
        thread->is_exiting = true;
}

/* At load time, because glibc sets only a process's first 32 keys without allocating. */
__attribute__((constructor)) static void create_exit_key(void) {
    has_exit_key = pthread_key_create(&exit_key, on_thread_exit) == 0;
}

static struct tw_thread *make_thread(void) {
    struct tw_thread *thread = has_exit_key ? tw_pages_new(sizeof *thread) : NULL;
    if (thread && pthread_setspecific(exit_key, thread) != 0) {
        tw_pages_free(thread, sizeof *thread);
        return NULL;
    }
    return thread;
}

void *tw_thread_make_local(const struct tw_source *source) {
    if (!tw_self.thread)
        tw_self.thread = make_thread();
    struct tw_thread *thread = tw_self.thread;
    if (!thread)
        return NULL;
    if (!thread->locals[source->index]) {
        thread->locals[source->index] = tw_pages_new(source->type->local_bytes);
        thread->types[source->index] = source->type;
    }
    return thread->locals[source->index];
}

void tw_thread_sweep(void) {
    struct tw_thread *thread = tw_self.thread;
    const uint32_t n_ended = atomic_load(&tw_n_ended_instances);
    if (!thread || !tw_thread_enter())
        return;
    const int host_errno = errno;
    for (size_t i = 0; i < TW_MAX_SOURCES && thread->n_swept != n_ended; i++)
        if (thread->locals[i] && thread->types[i]->sweep)
            thread->types[i]->sweep(thread->locals[i]);
    thread->n_swept = n_ended;
    errno = host_errno;
    tw_thread_leave();
}

void tw_thread_release(void) {
    if (!tw_self.thread)
        return;
    release_thread(tw_self.thread);
    pthread_setspecific(exit_key, tw_self.thread);
}

/* It stays mapped, for the sake of an event that the forking signal handler interrupted. */
void tw_thread_disown(void) {
    if (tw_self.thread)
        pthread_setspecific(exit_key, NULL);
    tw_self.thread = NULL;
    tw_self.shortcut = NULL;
}
