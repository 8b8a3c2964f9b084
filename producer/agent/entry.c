/* The agent's ways in and out: preloading, the profiler entry points, its own door, fork and exit.
 * Every tw_ function that it calls is its own hidden copy, whatever the host links. */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <tracewire.h>
#include <tracewire/profiler.h>

#include "common/base/clock.h"
#include "producer/agent/door.h"
#include "producer/agent/source.h"
#include "producer/sdk/guest/lock.h"
#include "producer/sdk/runtime.h"

#define PRELOAD_VARIABLE "TRACEWIRE_AGENT"

enum {
    CHILD_GRACE_MS = 20
};

/* For the injector: opens the door and no more. Returns 0 or a negative errno. */
int tw_agent_open(void);

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct {
    pid_t pid; /* differs from getpid() in a child that ran no fork handler */
    bool is_running;
    bool follows_forks;
} agent;

/* ---- Attaching and detaching ---- */

static int start(bool has_system_backend) {
    const struct tw_options options = {.size = sizeof options,
                                       .flags = has_system_backend ? 0 : TW_INIT_NO_SYSTEM_BACKEND};
    int rc = tw_agent_source_register();
    if (rc == 0)
        rc = tw_init(&options);
    if (rc < 0)
        tw_shutdown();
    agent.is_running = rc == 0;
    return rc;
}

/* Records for the service behind `fd`, which stays the caller's; with -1, for the machine's. */
static int connect_locked(int fd, struct tw_error *error) {
    if (agent.is_running && fd < 0)
        return tw_error_set(error, -EALREADY, "the agent is attached already; detach it first");
    int rc = agent.is_running ? 0 : start(fd < 0);
    if (rc == 0 && fd >= 0)
        rc = tw_connect(fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
    if (rc == -ENOSPC)
        return tw_error_set(error, rc, "the agent serves as many recordings as it can; end one");
    if (rc < 0)
        return tw_error_set(error, rc,
                            "the agent could not connect (%s); check the program's limits and its "
                            "PERFETTO_PRODUCER_SOCK_NAME",
                            strerror(-rc));
    return 0;
}

static int add_connection(int fd, struct tw_error *error) {
    pthread_mutex_lock(&lock);
    const int rc = connect_locked(fd, error);
    pthread_mutex_unlock(&lock);
    return rc;
}

int tw_profiler_detach(void) {
    tw_agent_door_close();
    pthread_mutex_lock(&lock);
    const int rc = tw_shutdown();
    agent.is_running = agent.follows_forks = false;
    pthread_mutex_unlock(&lock);
    return rc;
}

static int on_attach(void *user, struct tw_attach_request *request, struct tw_error *error) {
    (void)user;
    return add_connection(request->profiler_fd, error);
}

static int on_detach(void *user, struct tw_error *error) {
    (void)user;
    const int rc = tw_profiler_detach();
    return rc < 0 ? tw_error_set(error, rc, "the agent is busy; try again") : 0;
}

int tw_agent_open(void) {
    static const struct tw_attach_handler handler = {.attach = on_attach, .detach = on_detach};
    const int host_errno = errno;
    const struct tw_host_context context = tw_suspend_host();
    const int rc = tw_agent_door_open(&handler);
    tw_restore_host(&context);
    errno = host_errno;
    return rc;
}

/* It can record without the door, so only later clients learn that the name was taken. */
int tw_profiler_attach(const struct tw_profiler_request *request) {
    struct tw_error error;
    const int rc = add_connection(request->fd, &error);
    if (rc < 0) {
        snprintf(request->message, request->message_size, "%s", error.text);
        return rc;
    }
    if (request->fd >= 0)
        close(request->fd);
    tw_agent_open();
    return 0;
}

/* ---- The host's life ---- */

/* Most children rearrange their descriptors and exec. They are left to do that undisturbed. */
static void *resume_in_child(void *unused) {
    prctl(PR_SET_NAME, "tracewire-fork");
    nanosleep(&(struct timespec){.tv_nsec = CHILD_GRACE_MS * TW_NS_PER_MS}, NULL);
    tw_agent_source_resume();
    tw_agent_open();
    return unused;
}

/* glibc gives the thread the stack of one of the parent's, so creating it does not allocate. */
static void after_fork_in_child(void) {
    const int host_errno = errno;
    const struct tw_host_context context = tw_suspend_host();
    pthread_mutex_init(&lock, NULL);
    agent.pid = getpid();
    tw_agent_door_disown();
    tw_agent_source_disown();
    pthread_t thread;
    if (agent.follows_forks && pthread_create(&thread, NULL, resume_in_child, NULL) == 0)
        pthread_detach(thread);
    tw_restore_host(&context);
    errno = host_errno;
}

__attribute__((constructor)) static void enter(void) {
    const int host_errno = errno;
    agent.pid = getpid();
    tw_runtime_prepare(); /* so that the SDK's fork handler runs before ours */
    pthread_atfork(NULL, NULL, after_fork_in_child);
    const char *wish = secure_getenv(PRELOAD_VARIABLE);
    if (wish && strcmp(wish, "1") == 0) {
        tw_agent_open();
        agent.follows_forks = add_connection(-1, NULL) == 0;
    }
    errno = host_errno;
}

__attribute__((destructor)) static void leave(void) {
    if (agent.pid == getpid())
        tw_agent_source_finish();
}
