#include "producer/sdk/runtime.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "common/base/clock.h"
#include "producer/sdk/guest/clock.h"
#include "producer/sdk/source/thread.h"

enum state {
    STATE_UNSTARTED,
    STATE_RUNNING,
    STATE_FORKED, /* a child that has not traced: it has no thread, socket or shared memory */
    STATE_RESUMING,
};

/* What a host's thread puts aside while it holds the lock. */
struct host_context {
    sigset_t signals;
    int cancel_state;
};

static struct {
    /* Held by the SDK's thread except while it polls, so that fork() copies a settled state. No
     * trace point takes it but the first in a forked child, which finds it free. */
    pthread_mutex_t lock;
    _Atomic enum state state;
    _Atomic uint32_t is_settled; /* a futex */
    bool has_fork_handlers;
    struct host_context forker;
    bool was_forker_outside;

    struct tw_producer producer;
    struct tw_doorbell doorbell;
    struct tw_backend system;
} runtime = {.lock = PTHREAD_MUTEX_INITIALIZER};

static struct host_context suspend_host(void) {
    struct host_context context;
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &context.signals);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &context.cancel_state);
    return context;
}

static void restore_host(const struct host_context *context) {
    pthread_setcancelstate(context->cancel_state, NULL);
    pthread_sigmask(SIG_SETMASK, &context->signals, NULL);
}

/* ---- The thread ---- */

static void announce_settled(void) {
    if (!atomic_exchange(&runtime.is_settled, true))
        syscall(SYS_futex, &runtime.is_settled, FUTEX_WAKE_PRIVATE, INT_MAX);
}

static void *run(void *unused) {
    (void)unused;
    prctl(PR_SET_NAME, "tracewire");
    struct pollfd watched[2] = {0};
    struct pollfd *const bell = &watched[0];
    struct pollfd *const service = &watched[1];
    for (;;) {
        pthread_mutex_lock(&runtime.lock);
        if (bell->revents)
            tw_doorbell_silence(&runtime.doorbell);
        *bell = (struct pollfd){.fd = tw_doorbell_prepare(&runtime.doorbell), .events = POLLIN};
        tw_backend_step(&runtime.system, service->revents);
        if (tw_backend_is_settled(&runtime.system))
            announce_settled();
        const int timeout_ms = tw_backend_watch(&runtime.system, service);
        pthread_mutex_unlock(&runtime.lock);
        /* A sandbox that allows no descriptors makes poll() fail at once, every time. */
        if (poll(watched, TW_COUNT(watched), timeout_ms) < 0 && errno != EINTR)
            sleep(1);
    }
    return NULL;
}

/* The caller has blocked every signal, and the thread inherits that. */
static int start_thread(void) {
    pthread_t thread;
    const int error = pthread_create(&thread, NULL, run, NULL);
    if (error == 0)
        pthread_detach(thread);
    return -error;
}

/* ---- Forking ---- */

/* The guard keeps other fork handlers from tracing into the parent's chunk from the child. */
static void before_fork(void) {
    const struct host_context context = suspend_host();
    pthread_mutex_lock(&runtime.lock);
    runtime.forker = context;
    runtime.was_forker_outside = tw_thread_enter();
}

static void after_fork(void) {
    const struct host_context context = runtime.forker;
    if (runtime.was_forker_outside)
        tw_thread_leave();
    pthread_mutex_unlock(&runtime.lock);
    restore_host(&context);
}

/* Most children go on to exec, and some must stay single-threaded, so this only lets go. */
static void after_fork_in_child(void) {
    const int host_errno = errno;
    if (atomic_load(&runtime.state) != STATE_UNSTARTED) {
        tw_thread_disown();
        tw_latch_forget_borrowers(&runtime.doorbell.latch);
        tw_doorbell_close(&runtime.doorbell);
        tw_backend_disown(&runtime.system);
        tw_registry_disown(&runtime.producer.registry);
        atomic_store(&runtime.is_settled, false);
        atomic_store(&runtime.state, STATE_FORKED);
    }
    after_fork();
    errno = host_errno;
}

/* Even without a thread the child keeps as many events as its memory holds, and counts the rest.
 * glibc gives the new thread the stack of the parent's, so creating it does not allocate. */
static void resume_in_child(void) {
    pthread_mutex_lock(&runtime.lock);
    tw_identity_renew(&runtime.producer.identity);
    tw_backend_resume(&runtime.system);
    if (start_thread() < 0)
        announce_settled();
    atomic_store(&runtime.state, STATE_RUNNING);
    pthread_mutex_unlock(&runtime.lock);
}

void tw_runtime_resume(void) {
    enum state state = atomic_load(&runtime.state);
    if (state != STATE_FORKED && state != STATE_RESUMING)
        return;
    const struct host_context context = suspend_host();
    state = STATE_FORKED;
    if (atomic_compare_exchange_strong(&runtime.state, &state, STATE_RESUMING))
        resume_in_child();
    while (atomic_load(&runtime.state) == STATE_RESUMING)
        tw_pause_briefly();
    restore_host(&context);
}

/* ---- Starting ---- */

static void install_fork_handlers(void) {
    runtime.has_fork_handlers = pthread_atfork(before_fork, after_fork, after_fork_in_child) == 0;
}

static int start_locked(const struct tw_runtime_settings *settings) {
    struct tw_producer *producer = &runtime.producer;
    if (atomic_load(&runtime.state) != STATE_UNSTARTED)
        return 0;
    *producer = (struct tw_producer){.shm_bytes = settings->shm_bytes, .notice = settings->notice};
    tw_clock_probe();
    tw_identity_init(&producer->identity, settings->name);
    tw_registry_add(&producer->registry, settings->first_source);
    tw_backend_init(&runtime.system, producer, &runtime.doorbell, &settings->address);
    const int rc = start_thread();
    if (rc == 0)
        atomic_store(&runtime.state, STATE_RUNNING);
    return rc;
}

int tw_runtime_start(const struct tw_runtime_settings *settings) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_fork_handlers);
    if (!runtime.has_fork_handlers)
        return -ENOMEM;
    tw_runtime_resume();
    const struct host_context context = suspend_host();
    pthread_mutex_lock(&runtime.lock);
    const int rc = start_locked(settings);
    pthread_mutex_unlock(&runtime.lock);
    restore_host(&context);
    return rc;
}

void tw_runtime_await_sessions(uint64_t timeout_ms) {
    const uint64_t deadline_ms = tw_monotonic_ms() + timeout_ms;
    const struct timespec deadline = {(time_t)(deadline_ms / 1000),
                                      (long)(deadline_ms % 1000 * TW_NS_PER_MS)};
    while (!atomic_load(&runtime.is_settled) && tw_monotonic_ms() < deadline_ms)
        syscall(SYS_futex, &runtime.is_settled, FUTEX_WAIT_BITSET_PRIVATE, false, &deadline, NULL,
                FUTEX_BITSET_MATCH_ANY);
    announce_settled();
}

void tw_runtime_wake(void) {
    tw_doorbell_ring(&runtime.doorbell);
}

const struct tw_identity *tw_runtime_identity(void) {
    return &runtime.producer.identity;
}

int tw_runtime_send_now(enum tw_method method, struct tw_message arguments) {
    if (atomic_load(&runtime.state) == STATE_UNSTARTED)
        return -ENOTCONN;
    /* Not from inside the SDK, where this thread may hold the lock for a fork. */
    if (tw_thread_enter()) {
        tw_runtime_resume();
        tw_thread_leave();
    }
    return tw_backend_send_now(&runtime.system, method, arguments);
}
