/* The signal that the timers raise, borrowed from a host that has no use for it. Samplers share it.
 * Any of the agent's threads may call these. A set of signals is a mask, as in /proc. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/base/error.h"

static inline uint64_t tw_signal_bit(int number) {
    return number > 0 && number < NSIG ? UINT64_C(1) << (number - 1) : 0;
}

/* Whether a thread with this mask keeps signals out in general, rather than waiting for some. */
bool tw_signal_mask_is_blanket(uint64_t blocked);

/* Returns a signal outside `awaited` that now runs tw_capture_on_signal(), or -EBUSY. */
int tw_signal_borrow(uint64_t awaited, struct tw_error *error);

/* False once the host has set a disposition of its own. */
bool tw_signal_is_ours(int number);

/* Delete the timers first. The last borrower puts the disposition back, unless the host has set
 * another. */
void tw_signal_return(int number);

/* In a forked child, which has no timers. */
void tw_signal_disown(void);
