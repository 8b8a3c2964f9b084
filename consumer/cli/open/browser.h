/* The user's browser: the command in $BROWSER, or else xdg-open on a desktop. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Starts it in a session of its own, so that it outlives us. Returns 0 if there is none. */
pid_t tw_browser_start(const char *address);

/* True once, when it has ended in failure. It may well run on, or hand over to another and end. */
bool tw_browser_has_failed(pid_t *browser);
