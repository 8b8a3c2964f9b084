/* Running a command with the agent in it from the start. */
#pragma once

#include "common/base/error.h"

/* Fails if there is no agent, or if the command's loader would not take it. A command that cannot
 * be found or read passes, and is left to its exec. */
int tw_preload_check(const char *command, struct tw_error *error);

/* Adds the agent to this process's environment, for the program that it is about to become. Returns
 * 0 or a negative errno. */
int tw_preload_set_environment(void);
