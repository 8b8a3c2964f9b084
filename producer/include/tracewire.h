/* libtracewire: tracing for C11 and C++17, built with GCC or Clang.
 *
 *     tw_init(NULL);
 *     TW_SLICE("db", "query");
 *     TW_INSTANT("net", "accepted", TW_INT("fd", fd));
 *     TW_COUNTER("net", "queue depth", depth);
 *
 * This file starts and stops the library. Everything in it was added in version 0.1. */
#ifndef TRACEWIRE_H
#define TRACEWIRE_H

#include "tracewire/data_source.h"
#include "tracewire/events.h"
#include "tracewire/interceptor.h"

#ifdef __cplusplus
extern "C" {
#endif

enum tw_backend_kind {
    TW_BACKEND_SYSTEM = 0,    /* the machine's daemon */
    TW_BACKEND_IN_PROCESS = 1 /* a service that came through tw_connect() */
};

/* A session that wants one of this process's data sources. Later versions may append fields. */
struct tw_session_request {
    void *user;
    uint64_t backend; /* an enum tw_backend_kind */
    uint64_t session_id;
    const char *data_source;
    const void *config; /* an encoded DataSourceConfig */
    size_t config_size;
};

enum tw_init_flag {
    TW_INIT_NO_SYSTEM_BACKEND = 1 /* never connect to the daemon */
};

/* When a profiler may be loaded into this process, by its own user or by root. */
enum tw_attach_mode {
    TW_ATTACH_DEFAULT = 0,   /* on demand, or off in a set-uid program */
    TW_ATTACH_OFF = 1,       /* whatever TRACEWIRE_ATTACH says */
    TW_ATTACH_ON_DEMAND = 2, /* listen when the service asks, until idle */
    TW_ATTACH_ALWAYS = 3
};

/* Zero in any field but `size` chooses the default. */
struct tw_options {
    size_t size;        /* sizeof(struct tw_options) */
    const char *name;   /* of this process in traces; copied. Default: the program's */
    uint64_t shm_bytes; /* 32 KiB to 256 MiB. Default: 16 MiB. TRACEWIRE_SHM_SIZE overrides it */
    int64_t wait_ms;    /* how long to wait for running sessions. Default: 2000. Negative: never */
    uint64_t flags;     /* of enum tw_init_flag */

    /* Start-up tracing: record track events at once, and keep them this long for the daemon's first
     * session that wants them all. */
    uint64_t startup_ms;

    /* Called on the library's thread. Returns 0 to refuse, which the consumer is told. */
    int (*allow_session)(const struct tw_session_request *request);
    void *user;

    uint64_t attach_mode;    /* an enum tw_attach_mode. TRACEWIRE_ATTACH overrides it */
    uint64_t attach_idle_ms; /* when the server closes again, on demand. Default: 10000 */
};

/* Connects to the tracing service, now or whenever there is one, and waits until the sessions that
 * are already running have started here. `options` may be NULL. Any thread may call it, any number
 * of times; the first success fixes the options until tw_shutdown().
 *
 * Returns 0, also when there is no service, or a negative errno: -EINVAL or -ENOTSUP for the
 * options, -EINVAL, -ENAMETOOLONG or -EAFNOSUPPORT for PERFETTO_PRODUCER_SOCK_NAME, and -EAGAIN or
 * -ENOMEM when the process is out of resources. */
int tw_init(const struct tw_options *options);

/* Also records for the service at the other end of `socket_fd`, until that closes, and waits as
 * tw_init() does. It takes the descriptor over, even on failure. The consumer library calls this
 * for a program that records itself.
 *
 * Returns 0, -ENOTCONN before tw_init(), -ENOSPC with seven such services, -EBADF or -ENOMEM. */
int tw_connect(int socket_fd);

/* Stops every instance, unregisters every data source and interceptor, disconnects, and ends the
 * library's thread. What was written is kept by the service. Other threads may go on calling trace
 * points, which are off until the next tw_init(). No program needs this before exit(); before
 * _exit() or exec it keeps the daemon from taking the process for dead.
 *
 * Returns 0, or -EDEADLK from one of the library's callbacks or with a packet open. */
int tw_shutdown(void);

/* Tells every service that `name` has happened, for sessions that start or stop on that trigger.
 * Never blocks; safe on any thread and in a signal handler.
 *
 * Returns 0 once it is sent, -ENOTCONN with no service or while the daemon restarts, -EAGAIN if the
 * service has stopped reading, and -EINVAL unless the name has 1 to 255 bytes. */
int tw_trigger(const char *name);

#ifdef __cplusplus
}
#endif

#endif
