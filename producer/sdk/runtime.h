/* The SDK's one thread, and what there is one of in a process. It also carries them over a fork. */
#pragma once

#include "producer/sdk/source/backend.h"

struct tw_runtime_settings {
    struct tw_address address;
    const char *name; /* or NULL */
    size_t shm_bytes;
    const char *notice; /* static, or NULL */
    struct tw_source *first_source;
};

/* Starts the thread, unless it has been started. */
int tw_runtime_start(const struct tw_runtime_settings *settings);

/* Waits until the running sessions have started here. Once it has timed out it waits no more. */
void tw_runtime_await_sessions(uint64_t timeout_ms);

/* Call before using a source's instances on a thread that has no state yet. The first call in a
 * forked child connects and starts the thread; any other does nothing. */
void tw_runtime_resume(void);

/* From any thread or signal handler. */
void tw_runtime_wake(void);

const struct tw_identity *tw_runtime_identity(void);

/* From any thread or signal handler: sends a short call to the service at once. */
int tw_runtime_send_now(enum tw_method method, struct tw_message arguments);
