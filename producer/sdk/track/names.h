/* What the process is called in traces. In order: the name that it chose; in a forked child, one
 * that it took between the fork and its first event, or else its parent's; and its identity's. */
#pragma once

#include "producer/sdk/guest/identity.h"

/* From any thread or signal handler. The version changes when the process chooses a name. */
uint32_t tw_names_version(void);
uint32_t tw_names_of_process(char name[static TW_IDENTITY_NAME_BYTES]);

/* In a forked child, as the only thread. */
void tw_names_on_fork(void);

/* At shutdown, under the lock. */
void tw_names_forget(void);
