/* Where a thread can call dlopen: where it is unlikely to be halfway through the allocator or the
 * loader. This is a heuristic, and docs/sources/injection.md lists what it misses. */
#pragma once

#include "consumer/inject/x86_64/thread.h"

/* False for a thread that sleeps in a call which is not a safe point. Stopping it would gain
 * nothing, and could cut a write short. */
bool tw_is_worth_stopping(pid_t pid, pid_t tid);

bool tw_is_at_safe_point(const struct tw_thread *thread);
