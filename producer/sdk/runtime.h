/* The SDK's one thread, and what there is one of in a process. It also carries them over a fork.
 * Any thread may call these. */
#pragma once

#include "producer/sdk/source/backend.h"

struct tw_runtime_settings {
    struct tw_options options;
    struct tw_address address; /* unless the options ask for no system backend */
    size_t shm_bytes;
    enum tw_attach_mode attach_mode; /* not the default */
    uint32_t attach_idle_ms;
    const char *notice; /* static, or NULL */
    struct tw_source *track_source;
    const struct tw_interceptor_options *console;
};

/* Starts the thread, unless it has been started. */
int tw_runtime_start(const struct tw_runtime_settings *settings);

int tw_runtime_connect(int socket_fd);

int tw_runtime_shut_down(void);

/* Call before the lock is taken for the first time, so that a fork never copies it held. */
int tw_runtime_prepare(void);

/* Under the lock. After a change to the registry, let go and call tw_runtime_await_services(). */
struct tw_producer *tw_runtime_producer(void);

/* Waits, up to the options' bound, until every service has acted on the registry as it now is. Once
 * it has timed out it waits no more, until the services answer again. */
void tw_runtime_await_services(void);

/* Unregisters the source, and waits until it is gone unless this is the SDK's thread. */
void tw_runtime_remove_source(struct tw_source *source);

/* Call before using a source's instances on a thread that has no state yet. The first call in a
 * forked child connects and starts the thread; any other does nothing. */
void tw_runtime_resume(void);

/* Safe in a signal handler, like the next two. */
void tw_runtime_wake(void);

const struct tw_identity *tw_runtime_identity(void);

/* Sends a short call to every service at once. Returns 0 if any took it. */
int tw_runtime_send_now(enum tw_method method, struct tw_message arguments);
