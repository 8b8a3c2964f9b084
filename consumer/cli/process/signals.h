/* Signals during a recording, and the recorded command that they are passed on to. The state is
 * the process's, shared between the main thread and its handlers.
 *
 * While the command runs, signals are for it. Otherwise the first SIGINT, SIGTERM or SIGHUP asks
 * to stop, and another that comes a second or more later asks to give up waiting. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "consumer/cli/process/held.h"

/* Returns a descriptor that each signal makes readable, or a negative errno. Signals also
 * interrupt system calls, and SIGPIPE becomes a mere error. */
int tw_signals_catch(bool has_command, struct tw_error *error);

/* Makes that descriptor quiet again. */
void tw_signals_acknowledge(void);

bool tw_signals_want_stop(void);

bool tw_signals_want_to_give_up(void);

/* Releases the command, which signals are for from then on. */
int tw_child_start(struct tw_held_command *held, struct tw_error *error);

struct tw_child_end {
    int status;      /* as a shell would give it */
    int signal;      /* that killed it; 0 if none did, or if it was sent to us too */
    uint64_t cpu_ns; /* with that of the descendants that were waited for */
};

/* Whether the command has ended, waiting for that if asked to. */
bool tw_child_reap(bool waits, struct tw_child_end *end);
