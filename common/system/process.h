/* What the programs that run as daemons have in common. */
#pragma once

/* Opens descriptors 0 to 2 if they are closed, ignores SIGPIPE, allows many open files, and sets
 * up the log. */
void tw_process_prepare(void);

/* The descriptor that a variable names, or -1. */
int tw_descriptor_from(const char *variable);

/* The parent stays until the child is ready, so that its status says whether it is. Returns, in the
 * child, the descriptor for the next function. */
int tw_process_fork_to_background(void);

/* Sends a state such as "READY=1" to the service manager, if NOTIFY_SOCKET names one. */
void tw_process_notify_manager(const char *state);

/* Tells the service manager and the descriptor in `variable`, if any. Unless `parent_fd` is -1,
 * also leaves the terminal and lets the parent go. */
void tw_process_announce_ready(const char *variable, int parent_fd);
