#include "producer/sdk/guest/lock.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void tw_lock(void) {
    pthread_mutex_lock(&lock);
}

void tw_unlock(void) {
    pthread_mutex_unlock(&lock);
}

struct tw_host_context tw_suspend_host(void) {
    struct tw_host_context context;
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &context.signals);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &context.cancel_state);
    return context;
}

void tw_restore_host(const struct tw_host_context *context) {
    pthread_setcancelstate(context->cancel_state, NULL);
    pthread_sigmask(SIG_SETMASK, &context->signals, NULL);
}

struct tw_host_context tw_lock_as_host(void) {
    const struct tw_host_context context = tw_suspend_host();
    tw_lock();
    return context;
}

void tw_unlock_as_host(const struct tw_host_context *context) {
    tw_unlock();
    tw_restore_host(context);
}
