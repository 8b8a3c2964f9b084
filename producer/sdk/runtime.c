#include "producer/sdk/runtime.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "common/base/clock.h"
#include "producer/sdk/attach/door.h"
#include "producer/sdk/guest/clock.h"
#include "producer/sdk/guest/lock.h"
#include "producer/sdk/source/thread.h"

enum {
    MAX_BACKENDS = 8, /* the first is the system's */
    DEFAULT_WAIT_MS = 2000,
};

enum state {
    STATE_UNSTARTED,
    STATE_RUNNING,
    STATE_FORKED, /* a child that has not traced: it has no thread, socket or shared memory */
    STATE_RESUMING,
    STATE_CLOSING,
};

static struct {
    _Atomic enum state state;
    bool has_fork_handlers;
    struct tw_host_context forker;
    bool was_forker_outside;

    pthread_t thread;
    bool has_thread;
    _Atomic uint32_t n_turns; /* a futex, for threads that wait for the SDK's to get somewhere */
    uint32_t n_waiters;
    int64_t wait_ms;
    bool is_impatient;

    struct tw_producer producer;
    struct tw_doorbell doorbell;
    struct tw_door door;
    struct tw_backend backends[MAX_BACKENDS];
} runtime;

#define FOR_EACH_BACKEND(backend)                                                                  \
    for (struct tw_backend * (backend) = runtime.backends;                                         \
         (backend) < runtime.backends + MAX_BACKENDS; (backend)++)

static bool are_services_settled(void) {
    FOR_EACH_BACKEND(backend) {
        if (!tw_backend_is_settled(backend))
            return false;
    }
    return true;
}

/* ---- Waiting for the thread ---- */

static void end_turn(void) {
    atomic_fetch_add(&runtime.n_turns, 1);
    if (runtime.n_waiters > 0)
        syscall(SYS_futex, &runtime.n_turns, FUTEX_WAKE_PRIVATE, INT_MAX);
}

/* Lets go of the lock, and lets the host's signals in, until a turn has ended or the time is up. */
static void await_turn(const struct tw_host_context *context, const struct timespec *deadline) {
    const uint32_t n_turns = atomic_load(&runtime.n_turns);
    runtime.n_waiters++;
    tw_unlock_as_host(context);
    syscall(SYS_futex, &runtime.n_turns, FUTEX_WAIT_BITSET_PRIVATE, n_turns, deadline, NULL,
            FUTEX_BITSET_MATCH_ANY);
    tw_lock_as_host();
    runtime.n_waiters--;
}

void tw_runtime_await_services(void) {
    tw_runtime_wake();
    TW_LOCKED_SCOPE;
    if (!runtime.has_thread || tw_self.is_sdk_thread || runtime.wait_ms < 0)
        return;
    const uint64_t deadline_ms = tw_monotonic_ms() + (uint64_t)runtime.wait_ms;
    const struct timespec deadline = {(time_t)(deadline_ms / 1000),
                                      (long)(deadline_ms % 1000 * TW_NS_PER_MS)};
    while (!runtime.is_impatient && !are_services_settled()) {
        await_turn(&host_context, &deadline);
        runtime.is_impatient = tw_monotonic_ms() >= deadline_ms;
    }
}

void tw_runtime_remove_source(struct tw_source *source) {
    tw_runtime_resume();
    TW_LOCKED_SCOPE;
    struct tw_registry *registry = &runtime.producer.registry;
    const uint64_t id = source->id;
    source->is_leaving = true;
    tw_runtime_wake();
    if (!runtime.has_thread)
        tw_registry_step(registry);
    while (runtime.has_thread && !tw_self.is_sdk_thread && registry->sources[source->index] &&
           source->id == id)
        await_turn(&host_context, NULL);
}

/* ---- The thread ---- */

/* The button is only there to be found closed: see "Daemonising" in the manual. */
struct watched {
    struct pollfd bell, button, door, services[MAX_BACKENDS];
};

/* Returns how long to poll for. */
static int take_turn(struct watched *watched) {
    if (watched->bell.revents)
        tw_doorbell_silence(&runtime.doorbell);
    watched->bell = (struct pollfd){.fd = tw_doorbell_prepare(&runtime.doorbell), .events = POLLIN};
    watched->button = (struct pollfd){.fd = watched->bell.fd < 0 ? -1 : runtime.doorbell.button.fd,
                                      .events = POLLIN};
    for (size_t i = 0; i < MAX_BACKENDS; i++)
        tw_backend_listen(&runtime.backends[i], watched->services[i].revents);
    int wait_ms = tw_registry_step(&runtime.producer.registry);
    tw_thread_sweep(); /* the host's callbacks write on this thread */
    for (size_t i = 0; i < MAX_BACKENDS; i++) {
        tw_backend_speak(&runtime.backends[i]);
        wait_ms = tw_sooner(wait_ms, tw_backend_watch(&runtime.backends[i], &watched->services[i]));
    }
    if (runtime.producer.is_attach_wanted)
        tw_door_knock(&runtime.door);
    runtime.producer.is_attach_wanted = false;
    wait_ms = tw_sooner(wait_ms, tw_door_step(&runtime.door, &watched->door));
    runtime.is_impatient &= !are_services_settled();
    end_turn();
    /* Without a bell nobody can wake the thread, so it must look for itself. */
    return watched->bell.fd < 0 ? tw_sooner(wait_ms, 1000) : wait_ms;
}

static bool is_finished(void) {
    return atomic_load(&runtime.state) == STATE_CLOSING &&
           !tw_registry_next_instance(&runtime.producer.registry, NULL, NULL);
}

static void *run(void *unused) {
    prctl(PR_SET_NAME, "tracewire");
    tw_self.is_sdk_thread = true;
    struct watched watched = {0};
    tw_lock();
    for (int wait_ms; wait_ms = take_turn(&watched), !is_finished();) {
        tw_unlock();
        /* A sandbox that allows no descriptors makes poll() fail at once, every time. */
        if (poll((struct pollfd *)&watched, sizeof watched / sizeof watched.bell, wait_ms) < 0 &&
            errno != EINTR)
            sleep(1);
        tw_lock();
    }
    tw_unlock();
    return unused;
}

/* The caller has blocked every signal, and the thread inherits that. */
static int start_thread(void) {
    const int error = pthread_create(&runtime.thread, NULL, run, NULL);
    runtime.has_thread = error == 0;
    return -error;
}

/* ---- Forking ---- */

/* The guard keeps other fork handlers from tracing into the parent's chunk from the child. */
static void before_fork(void) {
    const struct tw_host_context context = tw_lock_as_host();
    runtime.forker = context;
    runtime.was_forker_outside = tw_thread_enter();
}

static void after_fork(void) {
    const struct tw_host_context context = runtime.forker;
    if (runtime.was_forker_outside)
        tw_thread_leave();
    tw_unlock_as_host(&context);
}

/* Most children go on to exec, and some must stay single-threaded, so this only lets go. */
static void after_fork_in_child(void) {
    const int host_errno = errno;
    tw_door_disown(&runtime.door); /* its client may outlast a shutdown */
    if (atomic_load(&runtime.state) != STATE_UNSTARTED) {
        tw_thread_disown();
        tw_latch_forget_borrowers(&runtime.doorbell.latch);
        tw_doorbell_close(&runtime.doorbell);
        FOR_EACH_BACKEND(backend) {
            tw_backend_disown(backend);
        }
        tw_registry_disown(&runtime.producer.registry);
        runtime.has_thread = runtime.is_impatient = false;
        runtime.n_waiters = 0;
        atomic_store(&runtime.producer.is_exiting, false);
        atomic_store(&runtime.state, STATE_FORKED);
    }
    after_fork();
    errno = host_errno;
}

/* Even without a thread the child keeps as many events as its memory holds, and counts the rest.
 * glibc gives the new thread the stack of the parent's, so creating it does not allocate. */
static void resume_in_child(void) {
    tw_lock();
    tw_identity_renew(&runtime.producer.identity);
    tw_backend_resume(&runtime.backends[0]);
    start_thread();
    atomic_store(&runtime.state, STATE_RUNNING);
    tw_unlock();
}

void tw_runtime_resume(void) {
    enum state state = atomic_load(&runtime.state);
    if (state != STATE_FORKED && state != STATE_RESUMING)
        return;
    const struct tw_host_context context = tw_suspend_host();
    state = STATE_FORKED;
    if (atomic_compare_exchange_strong(&runtime.state, &state, STATE_RESUMING))
        resume_in_child();
    while (atomic_load(&runtime.state) == STATE_RESUMING)
        tw_pause_briefly();
    tw_restore_host(&context);
}

/* ---- Leaving ---- */

static void await_hand_over(void) {
    const int host_errno = errno;
    const struct tw_host_context context = tw_suspend_host();
    tw_backend_await_hand_over(&runtime.backends[0]);
    tw_restore_host(&context);
    errno = host_errno;
}

/* It takes no lock, since exit() may come from anywhere. A child that ran no fork handler still has
 * its parent's ledgers, and must leave them alone. */
__attribute__((destructor)) static void take_leave(void) {
    if (atomic_load(&runtime.state) == STATE_UNSTARTED ||
        getpid() != runtime.producer.identity.own_pid)
        return;
    atomic_store(&runtime.producer.is_exiting, true);
    FOR_EACH_BACKEND(backend) {
        tw_backend_say_goodbye(backend);
    }
    if (!tw_self.is_sdk_thread)
        await_hand_over();
}

/* ---- Starting and stopping ---- */

static void install_fork_handlers(void) {
    runtime.has_fork_handlers = pthread_atfork(before_fork, after_fork, after_fork_in_child) == 0;
}

int tw_runtime_prepare(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_fork_handlers);
    tw_runtime_resume();
    return runtime.has_fork_handlers ? 0 : -ENOMEM;
}

/* After a shutdown, an event that was under way may still be reading it, so it stays if it can. */
static void set_identity(const char *name) {
    struct tw_identity fresh = {0}, *identity = &runtime.producer.identity;
    tw_identity_init(&fresh, name);
    if (fresh.pid != identity->pid || fresh.own_pid != identity->own_pid ||
        fresh.is_name_chosen != identity->is_name_chosen || strcmp(fresh.name, identity->name) != 0)
        *identity = fresh;
}

static void report_attach(const tracewire_AttachReport *outcome) {
    FOR_EACH_BACKEND(backend) {
        if (backend->connection && backend->connection->phase >= TW_CONNECTION_INTRODUCED)
            tw_connection_post(backend->connection, TW_RPC_REPORT_ATTACH,
                               TW_MESSAGE(tracewire_AttachReport, outcome));
    }
    tw_runtime_wake();
}

static void apply(const struct tw_runtime_settings *settings) {
    struct tw_producer *producer = &runtime.producer;
    producer->shm_bytes = settings->shm_bytes;
    producer->notice = settings->notice ? settings->notice : producer->notice;
    producer->allow_session = settings->options.allow_session;
    producer->user = settings->options.user;
    producer->interceptors.built_in = settings->console;
    runtime.wait_ms = settings->options.wait_ms ? settings->options.wait_ms : DEFAULT_WAIT_MS;
    runtime.is_impatient = false;
    runtime.door.mode = settings->attach_mode;
    runtime.door.idle_ms = settings->attach_idle_ms;
    runtime.door.doorbell = &runtime.doorbell;
    runtime.door.report = report_attach;
    tw_clock_probe();
    set_identity(settings->options.name);
    tw_registry_add(&producer->registry, settings->track_source);
    FOR_EACH_BACKEND(backend) {
        tw_backend_init(backend, producer, &runtime.doorbell);
    }
    if (!(settings->options.flags & TW_INIT_NO_SYSTEM_BACKEND))
        tw_backend_set_address(&runtime.backends[0], &settings->address);
}

int tw_runtime_start(const struct tw_runtime_settings *settings) {
    int rc = tw_runtime_prepare();
    if (rc < 0)
        return rc;
    TW_LOCKED_SCOPE;
    while (atomic_load(&runtime.state) == STATE_CLOSING && !tw_self.is_sdk_thread)
        await_turn(&host_context, NULL);
    if (atomic_load(&runtime.state) != STATE_UNSTARTED)
        return 0;
    apply(settings);
    /* Its high numbers grow the descriptor table, which is slow once threads share that. */
    tw_doorbell_prepare(&runtime.doorbell);
    rc = start_thread();
    if (rc < 0) {
        tw_doorbell_close(&runtime.doorbell);
        return rc;
    }
    atomic_store(&runtime.state, STATE_RUNNING);
    if (settings->options.startup_ms > 0 &&
        tw_backend_start_early(&runtime.backends[0], settings->track_source,
                               settings->options.startup_ms) < 0)
        runtime.producer.notice = "start-up events were not kept, for want of memory or "
                                  "descriptors; raise the process's limits";
    return 0;
}

int tw_runtime_connect(int socket_fd) {
    TW_AUTO_CLOSE int fd = socket_fd;
    const int rc = tw_runtime_prepare();
    if (rc < 0 || fd < 0)
        return fd < 0 ? -EBADF : rc;
    TW_LOCKED_SCOPE;
    if (atomic_load(&runtime.state) != STATE_RUNNING)
        return -ENOTCONN;
    for (size_t i = 1; i < MAX_BACKENDS; i++)
        if (!tw_backend_is_used(&runtime.backends[i]))
            return tw_backend_set_socket(&runtime.backends[i], tw_take_fd(&fd));
    return -ENOSPC;
}

static void dismiss_sources(void) {
    for (size_t i = 0; i < TW_MAX_SOURCES; i++)
        if (runtime.producer.registry.sources[i])
            runtime.producer.registry.sources[i]->is_leaving = true;
}

static void close_all(void) {
    dismiss_sources(); /* again, for any that a callback registered */
    tw_registry_step(&runtime.producer.registry);
    FOR_EACH_BACKEND(backend) {
        tw_backend_close(backend);
    }
    tw_doorbell_close(&runtime.doorbell);
    tw_door_close(&runtime.door);
    runtime.producer.interceptors.count = 0;
    runtime.producer.notice = NULL;
    runtime.has_thread = false;
    atomic_store(&runtime.state, STATE_UNSTARTED);
    end_turn();
}

int tw_runtime_shut_down(void) {
    if (tw_self.is_sdk_thread || tw_self.n_open_packets > 0)
        return -EDEADLK;
    if (tw_runtime_prepare() < 0)
        return 0;
    await_hand_over();
    TW_LOCKED_SCOPE;
    while (atomic_load(&runtime.state) == STATE_CLOSING)
        await_turn(&host_context, NULL);
    dismiss_sources();
    if (runtime.has_thread) {
        atomic_store(&runtime.state, STATE_CLOSING);
        tw_runtime_wake();
        const pthread_t thread = runtime.thread;
        tw_unlock();
        pthread_join(thread, NULL);
        tw_lock();
    }
    close_all();
    tw_thread_release();
    return 0;
}

/* ---- From trace points ---- */

struct tw_producer *tw_runtime_producer(void) {
    return &runtime.producer;
}

void tw_runtime_wake(void) {
    tw_doorbell_ring(&runtime.doorbell);
}

const struct tw_identity *tw_runtime_identity(void) {
    return &runtime.producer.identity;
}

int tw_runtime_send_now(enum tw_method method, struct tw_message arguments) {
    /* Not from inside the SDK, where this thread may hold the lock for a fork. */
    if (tw_thread_enter()) {
        tw_runtime_resume();
        tw_thread_leave();
    }
    int best = -ENOTCONN;
    FOR_EACH_BACKEND(backend) {
        const int rc = tw_backend_send_now(backend, method, arguments);
        best = best == 0 || rc == -ENOTCONN ? best : rc;
    }
    return best;
}
