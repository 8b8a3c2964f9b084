/* The SDK's one lock. Its thread holds it except while polling or calling the host, so that fork()
 * copies a settled state. No trace point takes it but the first in a forked child, which finds it
 * free. Whoever holds it has every signal blocked and cannot be cancelled. */
#pragma once

#include <signal.h>

/* For the SDK's own thread. */
void tw_lock(void);
void tw_unlock(void);

/* What a host's thread puts aside while it is inside the SDK. */
struct tw_host_context {
    sigset_t signals;
    int cancel_state;
};

struct tw_host_context tw_suspend_host(void);
void tw_restore_host(const struct tw_host_context *context);

struct tw_host_context tw_lock_as_host(void);
void tw_unlock_as_host(const struct tw_host_context *context);

/* Holds the lock to the end of the scope. */
#define TW_LOCKED_SCOPE                                                                            \
    __attribute__((cleanup(tw_unlock_as_host), unused))                                            \
    const struct tw_host_context host_context = tw_lock_as_host()
